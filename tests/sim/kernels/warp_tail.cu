// A reduction whose last steps stay inside one warp.
extern "C" __global__ void warp_tail(const int *x, int *largest) {
    __shared__ int best[128];
    int tid = threadIdx.x;
    best[tid] = x[blockIdx.x * 128 + tid];
    __syncthreads();
    if (tid < 64) best[tid] = max(best[tid], best[tid + 64]);
    __syncthreads();
    if (tid >= 32) return;
    int value = best[tid];
    for (int step = 32; step > 0; step /= 2) {
        value = max(value, best[tid + step]);
        __syncwarp();
        best[tid] = value;
        __syncwarp();
    }
    if (tid == 0) largest[blockIdx.x] = value;
}
