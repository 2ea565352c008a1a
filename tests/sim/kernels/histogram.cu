// Each block counts in bins of its own.
extern "C" __global__ void histogram(const uchar4 *pixels, unsigned *counts, int n) {
    __shared__ unsigned bins[256];
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) bins[bin] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        uchar4 four = __ldg(pixels + i);
        atomicAdd(&bins[four.x], 1), atomicAdd(&bins[four.y], 1);
        atomicAdd(&bins[four.z], 1), atomicAdd(&bins[four.w], 1);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&counts[bin], bins[bin]);
}
