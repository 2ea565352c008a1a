// Radix 2, in place, a block for each signal of 128 points.
#include <cupy/complex.cuh>

extern "C" __global__ void fft(const complex<double> *x, complex<double> *spectrum) {
    __shared__ complex<double> points[128];
    int tid = threadIdx.x;
    for (int i = tid; i < 128; i += 64) points[__brev(i) >> 25] = x[blockIdx.x * 128 + i];
    __syncthreads();
    for (int half = 1; half < 128; half *= 2) {
        int low = tid / half * 2 * half + tid % half;
        double sine, cosine;
        sincospi(-double(tid % half) / half, &sine, &cosine);
        complex<double> turned = complex<double>(cosine, sine) * points[low + half];
        points[low + half] = points[low] - turned;
        points[low] += turned;
        __syncthreads();
    }
    for (int i = tid; i < 128; i += 64) spectrum[blockIdx.x * 128 + i] = points[i];
}
