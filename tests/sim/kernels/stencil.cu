// Seven points over a periodic volume, in three-dimensional blocks with a halo.
__constant__ float weights[4];

extern "C" __global__ void stencil(const float *in, float *out, int3 size) {
    __shared__ float brick[4 + 2][4 + 2][8 + 2];
    int3 origin = make_int3(blockIdx.x * 8, blockIdx.y * 4, blockIdx.z * 4);
    for (int cell = (threadIdx.z * 4 + threadIdx.y) * 8 + threadIdx.x; cell < 6 * 6 * 10; cell += 128) {
        int i = cell % 10, j = cell / 10 % 6, k = cell / 60;
        int x = (origin.x + i - 1 + size.x) % size.x, y = (origin.y + j - 1 + size.y) % size.y;
        brick[k][j][i] = in[((origin.z + k - 1 + size.z) % size.z * size.y + y) * size.x + x];
    }
    __syncthreads();
    int i = threadIdx.x + 1, j = threadIdx.y + 1, k = threadIdx.z + 1;
    out[((origin.z + k - 1) * size.y + origin.y + j - 1) * size.x + origin.x + i - 1] =
        weights[0] * brick[k][j][i] + weights[1] * (brick[k][j][i - 1] + brick[k][j][i + 1]) +
        weights[2] * (brick[k][j - 1][i] + brick[k][j + 1][i]) + weights[3] * (brick[k - 1][j][i] + brick[k + 1][j][i]);
}
