// The textbook reduction, as a template over dynamic shared memory.
template <typename T> struct SharedMemory {
    __device__ operator T *() {
        extern __shared__ __align__(8) unsigned char room[];
        return reinterpret_cast<T *>(room);
    }
};

template <typename T, int PER_THREAD> __global__ void tree_sum(const T *__restrict__ x, T *sums, int n) {
    T *partial = SharedMemory<T>();
    unsigned tid = threadIdx.x;
    T own = 0;
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) {
        int i = (blockIdx.x * PER_THREAD + k) * blockDim.x + tid;
        if (i < n) own += x[i];
    }
    partial[tid] = own;
    __syncthreads();
    for (unsigned step = blockDim.x / 2; step > 0; step >>= 1) {
        if (tid < step) partial[tid] += partial[tid + step];
        __syncthreads();
    }
    if (tid == 0) sums[blockIdx.x] = partial[0];
}
