// All whose declarations the stand-in needs. Those here are what nvcc's generated code calls, and one of our own.
#include <cuda.h>
#include <cuda_runtime_api.h>
#if __has_include(<cuda_profiler_api.h>)
#include <cuda_profiler_api.h>
#endif
#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#include <cublas_v2.h>
#endif

extern "C" {
void **__cudaRegisterFatBinary(void *fatbin);
void __cudaRegisterFatBinaryEnd(void **unit);
void __cudaUnregisterFatBinary(void **unit);
char __cudaInitModule(void **unit);
void __cudaRegisterFunction(void **unit, void *host, char *, char *name, int, void *, void *, void *, void *, void *);
void __cudaRegisterVar(void **unit, void *host, char *, char *name, int, size_t size, int, int);
void __cudaRegisterManagedVar(void **unit, void **host, char *, char *name, int, size_t size, int, int);
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t);
cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void *stream);
cudaError_t __cudaGetKernel(void **kernel, const void *host);
cudaError_t __cudaLaunchKernel(void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t);
int kernelbite_site(const char *key);
}
