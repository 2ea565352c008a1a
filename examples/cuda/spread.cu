// The weighted sum of three instruments' prices. One missing price counts as 0; with two, the result is missing.
__device__ double price(double quote, int *gaps)
{
    if (isnan(quote)) {
        *gaps += 1;
        return 0.0;
    }
    return quote;
}

extern "C" __global__ void spread(const double *quotes, const double *weights, double *out, int bars)
{
    int bar = blockIdx.x * blockDim.x + threadIdx.x;
    if (bar >= bars)
        return;
    double sum = 0.0;
    int gaps = 0;
    for (int leg = 0; leg < 3; leg++)
        sum += weights[leg] * price(quotes[leg * bars + bar], &gaps);
    out[bar] = gaps > 1 ? nan("") : sum;
}
