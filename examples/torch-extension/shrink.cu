// No header of torch's is included here, so nvcc takes a second over this file, and not a minute.
constexpr int THREADS = 128;

__global__ void shrink(const float *x, float threshold, float *out, int size)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= size)
        return;
    float excess = fabsf(x[index]) - threshold;
    out[index] = excess <= 0 ? 0 : copysignf(excess, x[index]);
}

void launch_shrink(const float *x, float threshold, float *out, int size, cudaStream_t stream)
{
    shrink<<<(size + THREADS - 1) / THREADS, THREADS, 0, stream>>>(x, threshold, out, size);
}
