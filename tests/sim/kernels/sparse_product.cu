// CSR times a vector that fits shared memory, with eight lanes for each row.
extern "C" __global__ void sparse_product(const int *starts, const int *columns, const double *values, const double *x,
                                          double *y, int rows, int width) {
    extern __shared__ double cached[];
    for (int i = threadIdx.x; i < width; i += blockDim.x) cached[i] = x[i];
    __syncthreads();
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 8, lane = threadIdx.x % 8;
    unsigned mask = __ballot_sync(0xffffffff, row < rows);
    if (row >= rows) return;
    double sum = 0;
    for (int k = starts[row] + lane; k < starts[row + 1]; k += 8) sum += values[k] * cached[columns[k]];
    for (int offset = 4; offset > 0; offset /= 2) sum += __shfl_xor_sync(mask, sum, offset, 8);
    if (lane == 0) y[row] = sum;
}
