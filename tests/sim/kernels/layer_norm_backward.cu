// A warp for each row, with cooperative groups. The gain's gradient is gathered in shared memory first.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

extern "C" __global__ void layer_norm_backward(const float *grad, const float *x, const float *gain, const float *mean,
                                               const float *rstd, float *dx, float *dgain, int rows, int width) {
    extern __shared__ float gathered[];
    cg::thread_block block = cg::this_thread_block();
    cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
    for (int i = block.thread_rank(); i < width; i += block.size()) gathered[i] = 0;
    block.sync();
    int row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
    if (row < rows) {
        grad += row * width, x += row * width, dx += row * width;
        float plain = 0, weighted = 0;
        for (int i = warp.thread_rank(); i < width; i += warp.size()) {
            plain += gain[i] * grad[i];
            weighted += gain[i] * grad[i] * (x[i] - mean[row]) * rstd[row];
        }
        plain = cg::reduce(warp, plain, cg::plus<float>()) / width;
        weighted = cg::reduce(warp, weighted, cg::plus<float>()) / width;
        for (int i = warp.thread_rank(); i < width; i += warp.size()) {
            float normal = (x[i] - mean[row]) * rstd[row];
            atomicAdd(&gathered[i], normal * grad[i]);
            dx[i] = (gain[i] * grad[i] - plain - normal * weighted) * rstd[row];
        }
    }
    block.sync();
    for (int i = block.thread_rank(); i < width; i += block.size()) atomicAdd(&dgain[i], gathered[i]);
}
