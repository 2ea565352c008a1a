// Blelloch's exclusive scan, padded against bank conflicts.
#define PADDED(i) ((i) + ((i) >> 5))

extern "C" __global__ void scan(const int *x, int *out, int n) {
    extern __shared__ int tree[];
    int tid = threadIdx.x, half = n / 2, stride = 1;
    x += blockIdx.x * n, out += blockIdx.x * n;
    tree[PADDED(tid)] = x[tid];
    tree[PADDED(tid + half)] = x[tid + half];
    for (int active = half; active > 0; active >>= 1, stride *= 2) {
        __syncthreads();
        if (tid < active) tree[PADDED(stride * (2 * tid + 2) - 1)] += tree[PADDED(stride * (2 * tid + 1) - 1)];
    }
    if (tid == 0) tree[PADDED(n - 1)] = 0;
    for (int active = 1; active < n; active *= 2) {
        stride >>= 1;
        __syncthreads();
        if (tid < active) {
            int left = PADDED(stride * (2 * tid + 1) - 1), right = PADDED(stride * (2 * tid + 2) - 1);
            int kept = tree[left];
            tree[left] = tree[right];
            tree[right] += kept;
        }
    }
    __syncthreads();
    out[tid] = tree[PADDED(tid)];
    out[tid + half] = tree[PADDED(tid + half)];
}
