// Keeps the positive values of a block's stretch, in order, by votes.
extern "C" __global__ void compact(const int *x, int *kept, int *counts) {
    __shared__ int of_warp[4];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, value = x[blockIdx.x * 128 + threadIdx.x];
    int count = __syncthreads_count(value > 0);
    unsigned votes = __ballot_sync(0xffffffff, value > 0);
    if (lane == 0) of_warp[warp] = __popc(votes);
    __syncthreads();
    int place = __popc(votes & ((1u << lane) - 1));
    for (int earlier = 0; earlier < warp; earlier++) place += of_warp[earlier];
    if (value > 0) kept[blockIdx.x * 128 + (place & 127)] = value;
    if (threadIdx.x == 0) counts[blockIdx.x] = count;
}
