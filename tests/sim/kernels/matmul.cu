// A tiled product, with sizes that are no multiple of the tile.
constexpr int TILE = 16;

extern "C" __global__ void __launch_bounds__(TILE * TILE)
    matmul(const float *a, const float *b, float *c, int rows, int inner, int columns) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * TILE + ty, column = blockIdx.x * TILE + tx;
    float sum = 0.0f;
    for (int start = 0; start < inner; start += TILE) {
        left[ty][tx] = row < rows && start + tx < inner ? a[row * inner + start + tx] : 0.0f;
        right[ty][tx] = column < columns && start + ty < inner ? b[(start + ty) * columns + column] : 0.0f;
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum = fmaf(left[ty][k], right[k][tx], sum);
        __syncthreads();
    }
    if (row < rows && column < columns) c[row * columns + column] = sum;
}
