"""A kernel in the form that KernelBench asks for: strings for `load_inline`, a module around it, and `allclose`."""

import torch
from torch.utils.cpp_extension import load_inline

source = """
#include <torch/extension.h>
#include <cuda_runtime.h>

__global__ void rms_norm_kernel(const float* x, float* out, int features, float eps) {
    extern __shared__ float partial[];
    const float* row = x + blockIdx.x * features;
    float sum = 0.0f;
    for (int i = threadIdx.x; i < features; i += blockDim.x) {
        sum += row[i] * row[i];
    }
    partial[threadIdx.x] = sum;
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step >>= 1) {
        if (threadIdx.x < step) {
            partial[threadIdx.x] += partial[threadIdx.x + step];
        }
        __syncthreads();
    }
    float scale = rsqrtf(partial[0] / features + eps);
    for (int i = threadIdx.x; i < features; i += blockDim.x) {
        out[blockIdx.x * features + i] = row[i] * scale;
    }
}

torch::Tensor rms_norm_cuda(torch::Tensor x, double eps) {
    auto out = torch::empty_like(x);
    const int block_size = 128;
    rms_norm_kernel<<<x.size(0), block_size, block_size * sizeof(float)>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), x.size(1), eps);
    return out;
}
"""

rms_norm = load_inline(
    name="rms_norm",
    cpp_sources="torch::Tensor rms_norm_cuda(torch::Tensor x, double eps);",
    cuda_sources=source,
    functions=["rms_norm_cuda"],
    verbose=True,
    extra_cflags=[""],
    extra_ldflags=[""],
)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return rms_norm.rms_norm_cuda(x, 1e-5)


def test_matches_the_reference():
    torch.manual_seed(42)
    x = torch.randn(16, 512).cuda()
    expected = x / torch.sqrt(torch.mean(x**2, dim=1, keepdim=True) + 1e-5)
    assert torch.allclose(ModelNew()(x), expected, atol=1e-2, rtol=1e-2)
