// A block for each row, and one scratch array for both of its reductions.
extern "C" __global__ void softmax(const float *x, float *y, int columns) {
    __shared__ float scratch[256];
    int tid = threadIdx.x;
    x += blockIdx.x * columns, y += blockIdx.x * columns;
    float top = -3.0e38f;
    for (int i = tid; i < columns; i += blockDim.x) top = fmaxf(top, x[i]);
    scratch[tid] = top;
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step /= 2) {
        if (tid < step) scratch[tid] = fmaxf(scratch[tid], scratch[tid + step]);
        __syncthreads();
    }
    top = scratch[0];
    __syncthreads();
    float sum = 0;
    for (int i = tid; i < columns; i += blockDim.x) sum += expf(x[i] - top);
    scratch[tid] = sum;
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step /= 2) {
        if (tid < step) scratch[tid] += scratch[tid + step];
        __syncthreads();
    }
    for (int i = tid; i < columns; i += blockDim.x) y[i] = expf(x[i] - top) / scratch[0];
}
