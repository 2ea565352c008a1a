// Half precision in pairs, with the sum in float.
#include <cuda_fp16.h>

extern "C" __global__ void rms_norm(const __half2 *x, const __half2 *gain, __half2 *y, int pairs) {
    __shared__ float of_warp[4], scale;
    x += blockIdx.x * pairs, y += blockIdx.x * pairs;
    float squares = 0;
    for (int i = threadIdx.x; i < pairs; i += blockDim.x) {
        float2 two = __half22float2(x[i]);
        squares += two.x * two.x + two.y * two.y;
    }
    for (int mask = 16; mask > 0; mask >>= 1) squares += __shfl_xor_sync(~0u, squares, mask);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = squares;
    __syncthreads();
    if (threadIdx.x == 0) scale = __frcp_rn(sqrtf((of_warp[0] + of_warp[1] + of_warp[2] + of_warp[3]) / (2 * pairs)));
    __syncthreads();
    for (int i = threadIdx.x; i < pairs; i += blockDim.x) y[i] = __hmul2(x[i] * __float2half2_rn(scale), gain[i]);
}
