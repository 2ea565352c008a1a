// Shuffles within warps, one exchange between them, and an atomic between blocks.
#define FULL_MASK 0xffffffffu

__inline__ __device__ float warp_sum(float value) {
    for (int offset = warpSize / 2; offset > 0; offset /= 2) value += __shfl_down_sync(FULL_MASK, value, offset);
    return value;
}

__inline__ __device__ float block_sum(float value) {
    static __shared__ float of_warp[32];
    int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
    value = warp_sum(value);
    if (lane == 0) of_warp[warp] = value;
    __syncthreads();
    value = threadIdx.x < blockDim.x / warpSize ? of_warp[lane] : 0;
    return warp == 0 ? warp_sum(value) : value;
}

extern "C" __global__ void shuffle_sum(const float *x, float *total, int n) {
    float sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n / 4; i += blockDim.x * gridDim.x) {
        float4 four = reinterpret_cast<const float4 *>(x)[i];
        sum += four.x + four.y + four.z + four.w;
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(total, sum);
}
