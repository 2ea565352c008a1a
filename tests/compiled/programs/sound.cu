// What CUDA's documentation says of its runtime and of cuBLAS. It passes on a GPU, and must on the simulator.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

static int failures;
#define EXPECT(claim) ((claim) || (failures += printf("line %d: %s\n", __LINE__, #claim)))
#define OK(call) EXPECT((call) == 0)

struct Line { char tag; double slope; float *out; };
__constant__ float offsets[4];
__device__ int total = 5;
__managed__ int visits;

template <class T> __global__ void count_up(T *x, T from) { x[blockIdx.x * blockDim.x + threadIdx.x] = from + threadIdx.x; }
__global__ void twice(int *x) { x[threadIdx.x] *= 2; }
__global__ void nothing() {}
namespace {
__global__ void draw(Line line) {
    line.out[threadIdx.x] = line.tag + line.slope * threadIdx.x + offsets[threadIdx.x];
    atomicAdd(&total, 1), atomicAdd(&visits, 2);
}
}
__global__ void last_shared(int *out, int words) {
    extern __shared__ int room[];
    room[words - 1] = 7;
    __syncthreads();
    *out = room[words - 1];
}

template <class T> T *managed(int count) {
    T *made;
    OK(cudaMallocManaged(&made, count * sizeof(T)));
    return made;
}

void arguments_and_variables() {
    float given[] = {100, 200}, *out = managed<float>(4);
    int now, *address;
    OK(cudaMemcpyToSymbol(offsets, given, sizeof given, sizeof(float)));
    visits = 1;
    draw<<<1, 4>>>({3, 0.5, out});
    OK(cudaMemcpyFromSymbol(&now, total, sizeof now));
    EXPECT(out[0] == 3 && out[1] == 103.5f && out[2] == 204 && out[3] == 4.5f && now == 9 && visits == 9);
    OK(cudaGetSymbolAddress((void **)&address, total));
    twice<<<1, 1>>>(address);
    OK(cudaMemcpy(&now, address, sizeof now, cudaMemcpyDefault));
    EXPECT(now == 18);
    EXPECT(cudaMemcpyToSymbol(offsets, given, sizeof given, 12) == cudaErrorInvalidValue);
    EXPECT(cudaMemcpyToSymbol(now, given, 4) == cudaErrorInvalidSymbol);
    cudaGetLastError();
}

void other_ways_to_launch() {
    int *x = managed<int>(4), from = 10;
    void *arguments[] = {&x, &from};
    OK(cudaLaunchKernel((void *)count_up<int>, 1, 4, arguments, 0, 0));
    cudaLaunchConfig_t config = {};
    config.gridDim = 1, config.blockDim = 3;
    OK(cudaLaunchKernelEx(&config, twice, x));
    nothing<<<1, 1>>>();
    pthread_t thread;
    pthread_create(&thread, nullptr, [](void *x) -> void * { return twice<<<1, 1>>>((int *)x), nullptr; }, x);
    pthread_join(thread, nullptr);
    OK(cudaDeviceSynchronize());
    EXPECT(x[0] == 40 && x[1] == 22 && x[2] == 24 && x[3] == 13);
}

void errors() {
    int *x = managed<int>(1), words = 20000;
    nothing<<<1, 2048>>>();
    EXPECT(cudaPeekAtLastError() != cudaSuccess && cudaGetLastError() != cudaSuccess && cudaGetLastError() == cudaSuccess);
    last_shared<<<1, 1, 4 * words>>>(x, words);
    EXPECT(cudaGetLastError() == cudaErrorInvalidValue);
    OK(cudaFuncSetAttribute(last_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 4 * words));
    last_shared<<<1, 1, 4 * words>>>(x, words);
    OK(cudaDeviceSynchronize());
    EXPECT(*x == 7);
    EXPECT(cudaSetDevice(99) == cudaErrorInvalidDevice);
    EXPECT(cudaMalloc(&x, size_t(1) << 50) == cudaErrorMemoryAllocation);
    EXPECT(cudaFree(&words) == cudaErrorInvalidValue);
    EXPECT(!strcmp(cudaGetErrorName(cudaGetLastError()), "cudaErrorInvalidValue"));
}

void the_device() {
    cudaDeviceProp device;
    int value, grid, block;
    OK(cudaGetDeviceProperties(&device, 0));
    OK(cudaDeviceGetAttribute(&value, cudaDevAttrMultiProcessorCount, 0));
    EXPECT(device.warpSize == 32 && device.maxThreadsDim[2] == 64 && device.major >= 7 && device.name[0]);
    EXPECT(device.sharedMemPerBlock == 49152 && device.multiProcessorCount == value);
    OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, twice));
    EXPECT(block >= 512 && block % 32 == 0 && grid % value == 0);
}

void pitched_memory() {
    char host[2][3][5], back[2][3][5] = {};
    for (int i = 0; i < 30; i++) (&host[0][0][0])[i] = i;
    cudaPitchedPtr solid;
    OK(cudaMalloc3D(&solid, make_cudaExtent(5, 3, 2)));
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = make_cudaPitchedPtr(host, 5, 5, 3), copy.dstPtr = solid;
    copy.extent = make_cudaExtent(5, 3, 2), copy.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&copy));
    OK(cudaMemset2D(solid.ptr, solid.pitch, 99, 2, 2));
    OK(cudaMemcpy2D(back, 5, solid.ptr, solid.pitch, 5, 6, cudaMemcpyDeviceToHost));
    EXPECT(solid.pitch > 5 && back[0][1][1] == 99 && back[0][1][2] == 7 && back[0][2][0] == 10 && back[1][2][4] == 29);
    cudaPointerAttributes is;
    EXPECT(!cudaPointerGetAttributes(&is, solid.ptr) && is.type == cudaMemoryTypeDevice);
    EXPECT(!cudaPointerGetAttributes(&is, host) && is.type == cudaMemoryTypeUnregistered);
}

void streams() {
    cudaStream_t first, second;
    cudaEvent_t filled, copied;
    int *x, *pinned;
    float elapsed = -1;
    OK(cudaStreamCreate(&first) || cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    OK(cudaEventCreate(&filled) || cudaEventCreate(&copied) || cudaMallocHost(&pinned, 8));
    OK(cudaMallocAsync(&x, 8, first));
    count_up<<<1, 2, 0, first>>>(x, 20);
    OK(cudaEventRecord(filled, first) || cudaStreamWaitEvent(second, filled));
    twice<<<1, 2, 0, second>>>(x);
    OK(cudaMemcpyAsync(pinned, x, 8, cudaMemcpyDeviceToHost, second));
    OK(cudaLaunchHostFunc(second, [](void *pinned) { ++*(int *)pinned; }, pinned));
    OK(cudaEventRecord(copied, second) || cudaEventSynchronize(copied) || cudaEventElapsedTime(&elapsed, filled, copied));
    EXPECT(pinned[0] == 41 && pinned[1] == 42 && elapsed >= 0);
    OK(cudaFreeAsync(x, second) || cudaFreeHost(pinned) || cudaStreamDestroy(second));
}

void products() {
    const int m = 8, n = 16, k = 24;
    float *a = managed<float>(k * m), *b = managed<float>(2 * k * n), *c = managed<float>(2 * m * n), *bias = managed<float>(m);
    __nv_bfloat16 *half_a = managed<__nv_bfloat16>(k * m), *half_b = managed<__nv_bfloat16>(k * n);
    for (int i = 0; i < k * m; i++) half_a[i] = a[i] = i % 5 - 2;
    for (int i = 0; i < 2 * k * n; i++) b[i] = i % 7 - 3;
    for (int i = 0; i < k * n; i++) half_b[i] = b[i];
    for (int i = 0; i < m; i++) bias[i] = i - 4;
    float one = 1, zero = 0, eighth = 0.125f, dot = 0;
    // Whether each of `batches` results is f(a' b), where f also gets the row.
    auto holds = [&](int batches, auto f) {
        bool all = !cudaDeviceSynchronize();
        for (int at = 0; at < batches * m * n; at++) {
            float sum = 0;
            for (int i = 0; i < k; i++) sum += a[at % m * k + i] * b[at / m * k + i];
            all &= fabsf(c[at] - f(sum, at % m)) < 2e-3f;
            c[at] = NAN;
        }
        return all;
    };
    auto same = [](float sum, int) { return sum; };
    cublasHandle_t blas;
    OK(cublasCreate(&blas));
    OK(cublasSgemm(blas, CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &one, a, k, b, k, &zero, c, m));
    EXPECT(holds(1, same));
    OK(cublasSgemmStridedBatched(blas, CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &one, a, k, 0, b, k, k * n, &zero, c, m, m * n, 2));
    EXPECT(holds(2, same));
    OK(cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &one, half_a, CUDA_R_16BF, k, half_b, CUDA_R_16BF, k, &zero, c,
                    CUDA_R_32F, m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    EXPECT(holds(1, same));
    EXPECT(cublasSgemm(blas, CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &one, a, m, b, k, &zero, c, m) == CUBLAS_STATUS_INVALID_VALUE);
    OK(cublasSdot(blas, m, bias, 1, bias, 1, &dot));
    EXPECT(dot == 44);

    cublasLtHandle_t lt;
    cublasLtMatmulDesc_t how;
    cublasLtMatrixLayout_t of_a, of_b, of_c;
    cublasOperation_t transposed = CUBLAS_OP_T;
    cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_GELU_BIAS;
    OK(cublasLtCreate(&lt) || cublasLtMatmulDescCreate(&how, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    OK(cublasLtMatmulDescSetAttribute(how, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed));
    OK(cublasLtMatmulDescSetAttribute(how, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue));
    OK(cublasLtMatmulDescSetAttribute(how, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias));
    OK(cublasLtMatrixLayoutCreate(&of_a, CUDA_R_32F, k, m, k) || cublasLtMatrixLayoutCreate(&of_b, CUDA_R_32F, k, n, k));
    OK(cublasLtMatrixLayoutCreate(&of_c, CUDA_R_32F, m, n, m));
    OK(cublasLtMatmul(lt, how, &eighth, a, of_a, b, of_b, &zero, c, of_c, c, of_c, nullptr, nullptr, 0, 0));
    EXPECT(holds(1, [&](float sum, int row) { return sum = sum / 8 + bias[row], sum * (1 + erff(sum / sqrtf(2))) / 2; }));
}

int main() {
    arguments_and_variables(), other_ways_to_launch(), errors(), the_device(), pitched_memory(), streams(), products();
    OK(cudaGetLastError());
    return failures != 0;
}
