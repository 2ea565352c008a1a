#include "row_sums.h"

constexpr int THREADS = 64;

// One block for each row.
__global__ void sum_rows(const float *matrix, float *sums, int columns)
{
    __shared__ float partial[THREADS];
    float sum = 0;
    for (int column = threadIdx.x; column < columns; column += THREADS)
        sum += matrix[blockIdx.x * columns + column];
    partial[threadIdx.x] = sum;
    for (int step = THREADS / 2; step > 0; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step)
            partial[threadIdx.x] += partial[threadIdx.x + step];
    }
    if (threadIdx.x == 0)
        sums[blockIdx.x] = partial[0];
}

void row_sums(const float *matrix, float *sums, int rows, int columns)
{
    float *input, *output;
    cudaMalloc(&input, sizeof(float) * rows * columns);
    cudaMalloc(&output, sizeof(float) * rows);
    cudaMemcpy(input, matrix, sizeof(float) * rows * columns, cudaMemcpyHostToDevice);
    sum_rows<<<rows, THREADS>>>(input, output, columns);
    cudaMemcpy(sums, output, sizeof(float) * rows, cudaMemcpyDeviceToHost);
    cudaFree(input);
    cudaFree(output);
}
