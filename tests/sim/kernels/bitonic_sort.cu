// Sorts pairs by key. They pass through a function by value.
struct Pair {
    float key;
    int index;
    double payload[2];
};

__device__ __noinline__ Pair pick(Pair a, Pair b, bool least) { return (a.key < b.key) == least ? a : b; }

extern "C" __global__ void bitonic_sort(const float *keys, int *order) {
    __shared__ Pair pairs[2][128];
    unsigned tid = threadIdx.x, side = 0;
    pairs[0][tid] = {keys[blockIdx.x * 128 + tid], (int)tid};
    for (unsigned run = 2; run <= 128; run *= 2) {
        for (unsigned step = run / 2; step > 0; step /= 2, side ^= 1) {
            __syncthreads();
            pairs[side ^ 1][tid] = pick(pairs[side][tid], pairs[side][tid ^ step], !(tid & run) == !(tid & step));
        }
    }
    __syncthreads();  // spare: each thread reads what it wrote itself
    order[blockIdx.x * 128 + tid] = pairs[side][tid].index;
}
