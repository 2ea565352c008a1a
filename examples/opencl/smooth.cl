// A weighted moving average that bridges a few gaps.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

__kernel void smooth(__global const double *x, __global const double *weights, __global double *out,
                     int count, int width, int most_gaps)
{
    int i = get_global_id(0);
    if (i >= count)
        return;
    double sum = 0.0, weight = 0.0;
    int gaps = 0;
    for (int k = 0; k < width; k++) {
        double value = x[i + k];
        if (isnan(value)) {
            gaps++;
            continue;
        }
        sum += weights[k] * value;
        weight += weights[k];
    }
    out[i] = gaps > most_gaps ? NAN : sum / weight;
}
