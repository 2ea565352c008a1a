// Column sums in one launch: the block that finishes last adds up the others' parts.
__device__ unsigned int finished = 0;

__device__ double atomic_max(double *address, double value) {
    unsigned long long *bits = (unsigned long long *)address, old = *bits, assumed;
    do {
        assumed = old;
        old = atomicCAS(bits, assumed, __double_as_longlong(fmax(value, __longlong_as_double(assumed))));
    } while (assumed != old);
    return __longlong_as_double(old);
}

extern "C" __global__ void last_block(const double *x, double *parts, double *sums, double *largest, int rows) {
    __shared__ bool is_last;
    int column = threadIdx.x, columns = blockDim.x;
    double sum = 0;
    for (int row = blockIdx.x; row < rows; row += gridDim.x) sum += x[row * columns + column];
    parts[blockIdx.x * columns + column] = sum;
    atomic_max(largest, sum);
    __threadfence();
    __syncthreads();
    if (column == 0) is_last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
    __syncthreads();
    if (is_last) {
        sum = 0;
        for (int block = 0; block < gridDim.x; block++) sum += parts[block * columns + column];
        sums[column] = sum;
    }
}
