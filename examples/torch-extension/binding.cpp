#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

void launch_shrink(const float *x, float threshold, float *out, int size, cudaStream_t stream);

static void shrink(const at::Tensor &x, double threshold, const at::Tensor &out)
{
    if (x.numel() == 0)
        return;
    auto stream = c10::cuda::getCurrentCUDAStream();
    launch_shrink(x.const_data_ptr<float>(), threshold, out.mutable_data_ptr<float>(), x.numel(), stream);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
}

TORCH_LIBRARY(example, library)
{
    library.def("shrink(Tensor x, float threshold, Tensor(a!) out) -> ()", torch::dispatch(c10::kCUDA, shrink));
}
