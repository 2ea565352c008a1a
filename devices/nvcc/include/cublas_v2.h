// The part of cuBLAS that cuda-sim serves, for a machine that lacks NVIDIA's header.
#pragma once
#include <cuComplex.h>
#include <cuda_runtime_api.h>
#include <library_types.h>
#include <stdint.h>
#ifdef __cplusplus
#include <cuda_bf16.h>
#include <cuda_fp16.h>
extern "C" {
#endif

#define CUBLAS_VER_MAJOR 13
#define CUBLAS_VER_MINOR 0
#define CUBLAS_VER_PATCH 0
#define CUBLAS_VERSION 130000
#define CUBLAS_API_H_
#define CUBLAS_V2_H_

typedef struct cublasContext *cublasHandle_t;
typedef cudaDataType cublasDataType_t;
typedef enum {
    CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_NOT_INITIALIZED, CUBLAS_STATUS_ALLOC_FAILED = 3,
    CUBLAS_STATUS_INVALID_VALUE = 7, CUBLAS_STATUS_ARCH_MISMATCH, CUBLAS_STATUS_MAPPING_ERROR = 11,
    CUBLAS_STATUS_EXECUTION_FAILED = 13, CUBLAS_STATUS_INTERNAL_ERROR, CUBLAS_STATUS_NOT_SUPPORTED,
    CUBLAS_STATUS_LICENSE_ERROR
} cublasStatus_t;
typedef enum { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C } cublasOperation_t;
typedef enum { CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER, CUBLAS_FILL_MODE_FULL } cublasFillMode_t;
typedef enum { CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT } cublasDiagType_t;
typedef enum { CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT } cublasSideMode_t;
typedef enum { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE } cublasPointerMode_t;
typedef enum {
    CUBLAS_GEMM_DFALT = -1, CUBLAS_GEMM_DEFAULT = -1, CUBLAS_GEMM_DFALT_TENSOR_OP = 99, CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99
} cublasGemmAlgo_t;
typedef enum {
    CUBLAS_DEFAULT_MATH, CUBLAS_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH, CUBLAS_TF32_TENSOR_OP_MATH,
    CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
} cublasMath_t;
typedef enum {
    CUBLAS_COMPUTE_16F = 64, CUBLAS_COMPUTE_16F_PEDANTIC, CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_32F_PEDANTIC,
    CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_64F_PEDANTIC, CUBLAS_COMPUTE_32I, CUBLAS_COMPUTE_32F_FAST_16F = 74,
    CUBLAS_COMPUTE_32F_FAST_16BF, CUBLAS_COMPUTE_32F_FAST_TF32 = 77
} cublasComputeType_t;

cublasStatus_t cublasCreate(cublasHandle_t *);
cublasStatus_t cublasDestroy(cublasHandle_t);
cublasStatus_t cublasGetVersion(cublasHandle_t, int *);
cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t);
cublasStatus_t cublasGetStream(cublasHandle_t, cudaStream_t *);
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t);
cublasStatus_t cublasGetMathMode(cublasHandle_t, cublasMath_t *);
cublasStatus_t cublasSetPointerMode(cublasHandle_t, cublasPointerMode_t);
cublasStatus_t cublasGetPointerMode(cublasHandle_t, cublasPointerMode_t *);
cublasStatus_t cublasSetWorkspace(cublasHandle_t, void *, size_t);
const char *cublasGetStatusName(cublasStatus_t);
const char *cublasGetStatusString(cublasStatus_t);
cublasStatus_t cublasSetVector(int n, int size, const void *x, int incx, void *y, int incy);
cublasStatus_t cublasGetVector(int n, int size, const void *x, int incx, void *y, int incy);
cublasStatus_t cublasSetMatrix(int rows, int columns, int size, const void *a, int lda, void *b, int ldb);
cublasStatus_t cublasGetMatrix(int rows, int columns, int size, const void *a, int lda, void *b, int ldb);

#define KB_PRODUCT cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n, int k
#define KB_GEMM(X, T)                                                                                                  \
    cublasStatus_t cublas##X##gemm(KB_PRODUCT, const T *alpha, const T *a, int lda, const T *b, int ldb,               \
                                   const T *beta, T *c, int ldc);                                                      \
    cublasStatus_t cublas##X##gemmStridedBatched(KB_PRODUCT, const T *alpha, const T *a, int lda, long long,           \
                                                 const T *b, int ldb, long long, const T *beta, T *c, int ldc,         \
                                                 long long, int count);
#define KB_BLAS(X, T)                                                                                                  \
    KB_GEMM(X, T)                                                                                                      \
    cublasStatus_t cublas##X##gemmBatched(KB_PRODUCT, const T *alpha, const T *const *a, int lda, const T *const *b,   \
                                          int ldb, const T *beta, T *const *c, int ldc, int count);                    \
    cublasStatus_t cublas##X##gemv(cublasHandle_t, cublasOperation_t, int m, int n, const T *alpha, const T *a,        \
                                   int lda, const T *x, int incx, const T *beta, T *y, int incy);                      \
    cublasStatus_t cublas##X##geam(cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n, const T *alpha, \
                                   const T *a, int lda, const T *beta, const T *b, int ldb, T *c, int ldc);            \
    cublasStatus_t cublas##X##syrk(cublasHandle_t, cublasFillMode_t, cublasOperation_t, int n, int k, const T *alpha,  \
                                   const T *a, int lda, const T *beta, T *c, int ldc);                                 \
    cublasStatus_t cublas##X##axpy(cublasHandle_t, int n, const T *alpha, const T *x, int incx, T *y, int incy);       \
    cublasStatus_t cublas##X##scal(cublasHandle_t, int n, const T *alpha, T *x, int incx);
#define KB_REAL_BLAS(X, x, T)                                                                                          \
    KB_BLAS(X, T)                                                                                                      \
    cublasStatus_t cublas##X##dot(cublasHandle_t, int n, const T *, int, const T *, int, T *result);                   \
    cublasStatus_t cublas##X##ger(cublasHandle_t, int m, int n, const T *, const T *, int, const T *, int, T *, int);  \
    cublasStatus_t cublas##X##nrm2(cublasHandle_t, int n, const T *, int, T *result);                                  \
    cublasStatus_t cublas##X##asum(cublasHandle_t, int n, const T *, int, T *result);                                  \
    cublasStatus_t cublasI##x##amax(cublasHandle_t, int n, const T *, int, int *result);                               \
    cublasStatus_t cublasI##x##amin(cublasHandle_t, int n, const T *, int, int *result);
KB_REAL_BLAS(S, s, float)
KB_REAL_BLAS(D, d, double)
KB_BLAS(C, cuComplex)
KB_BLAS(Z, cuDoubleComplex)
#ifdef __cplusplus
KB_GEMM(H, __half)
#endif

cublasStatus_t cublasGemmEx(KB_PRODUCT, const void *alpha, const void *a, cudaDataType, int lda, const void *b,
                            cudaDataType, int ldb, const void *beta, void *c, cudaDataType, int ldc, int compute,
                            cublasGemmAlgo_t);
cublasStatus_t cublasGemmStridedBatchedEx(KB_PRODUCT, const void *alpha, const void *a, cudaDataType, int lda, long long,
                                          const void *b, cudaDataType, int ldb, long long, const void *beta, void *c,
                                          cudaDataType, int ldc, long long, int count, int compute, cublasGemmAlgo_t);

#undef KB_PRODUCT
#undef KB_GEMM
#undef KB_BLAS
#undef KB_REAL_BLAS
#ifdef __cplusplus
}
#endif
