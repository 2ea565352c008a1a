// What an extension links from torch's CUDA libraries, on cuda-sim: one device, whose streams are all the default one.
// torch's current stream is kept by the simulator's device guard.
#include <c10/core/Allocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <cublasLt.h>
#include <cublas_v2.h>

#define EXPORT __attribute__((visibility("default")))

static const c10::Device GPU(c10::kCUDA, 0);

static const c10::impl::DeviceGuardImplInterface &guard() { return *c10::impl::getDeviceGuardImpl(c10::kCUDA); }

namespace c10::cuda {

DeviceIndex device_count() noexcept { return 1; }
DeviceIndex device_count_ensure_non_zero() { return 1; }
DeviceIndex current_device() { return 0; }
void set_device(DeviceIndex device, bool) { guard().setDevice({kCUDA, device}); }
void device_synchronize() { C10_CUDA_CHECK(cudaDeviceSynchronize()); }
void warn_or_error_on_sync() {}
bool hasPrimaryContext(DeviceIndex) { return true; }
cudaError_t GetDeviceCount(int *count) { return cudaGetDeviceCount(count); }
cudaError_t GetDevice(DeviceIndex *device) { return *device = 0, cudaSuccess; }
cudaError_t SetDevice(DeviceIndex device, bool) { return cudaSetDevice(device); }
cudaError_t MaybeSetDevice(DeviceIndex device) { return cudaSetDevice(device); }
DeviceIndex ExchangeDevice(DeviceIndex device) { return set_device(device, false), 0; }
DeviceIndex MaybeExchangeDevice(DeviceIndex device) { return ExchangeDevice(device); }
void SetTargetDevice() {}

cudaStream_t CUDAStream::stream() const { return nullptr; }
CUDAStream getCurrentCUDAStream(DeviceIndex) { return CUDAStream(guard().getStream(GPU)); }
CUDAStream getDefaultCUDAStream(DeviceIndex) { return CUDAStream(guard().getDefaultStream(GPU)); }
CUDAStream getStreamFromPool(bool, DeviceIndex) { return CUDAStream(guard().getStreamFromGlobalPool(GPU)); }
CUDAStream getStreamFromPool(int, DeviceIndex) { return getStreamFromPool(false, 0); }
void setCurrentCUDAStream(CUDAStream stream) { guard().exchangeStream(stream); }
#if QUERIES_ARE_COMPILED
bool CUDAStream::query() const { return true; }
void CUDAStream::synchronize() const { C10_CUDA_CHECK(cudaStreamSynchronize(nullptr)); }
#endif

static void check(int32_t status) {
    if (!status) return;
    cudaGetLastError();
    TORCH_CHECK(false, "CUDA error: ", cudaGetErrorString(cudaError_t(status)));
}

// The type of the line's number differs between versions.
EXPORT void c10_cuda_check_implementation(int32_t status, const char *, const char *, int, bool) { check(status); }
EXPORT void c10_cuda_check_implementation(int32_t status, const char *, const char *, uint32_t, bool) { check(status); }

}  // namespace c10::cuda

namespace at::cuda {

EXPORT cudaDeviceProp *getCurrentDeviceProperties() {
    static cudaDeviceProp properties;
    static cudaError_t status = cudaGetDeviceProperties(&properties, 0);
    C10_CUDA_CHECK(status);
    return &properties;
}
EXPORT cudaDeviceProp *getDeviceProperties(c10::DeviceIndex) { return getCurrentDeviceProperties(); }
EXPORT int warp_size() { return getCurrentDeviceProperties()->warpSize; }
EXPORT c10::Allocator *getCUDADeviceAllocator() { return c10::GetAllocator(c10::kCUDA); }

EXPORT cublasHandle_t getCurrentCUDABlasHandle() {
    static cublasHandle_t handle;
    if (!handle) cublasCreate(&handle);
    return handle;
}
EXPORT cublasHandle_t getCurrentCUDABlasHandle(bool) { return getCurrentCUDABlasHandle(); }
EXPORT cublasLtHandle_t getCurrentCUDABlasLtHandle() { return cublasLtHandle_t(getCurrentCUDABlasHandle()); }

namespace blas {
EXPORT const char *_cublasGetErrorEnum(cublasStatus_t status) { return cublasGetStatusName(status); }
}

}  // namespace at::cuda

// For extensions that keep to torch's stable ABI.
extern "C" {
EXPORT int32_t aoti_torch_get_current_cuda_stream(int32_t, void **stream) { return *stream = nullptr, 0; }
EXPORT int32_t aoti_torch_create_cuda_guard(int32_t device, void **made) { return *made = nullptr, device != 0; }
EXPORT int32_t aoti_torch_delete_cuda_guard(void *) { return 0; }
EXPORT int32_t torch_get_current_cuda_blas_handle(void **handle) {
    return *handle = at::cuda::getCurrentCUDABlasHandle(), 0;
}
EXPORT void torch_c10_cuda_free_error_msg(char *message) { free(message); }
EXPORT int32_t torch_c10_cuda_check_msg(int32_t status, const char *, const char *, uint32_t, bool, char **message) {
    return *message = status ? strdup(cudaGetErrorString(cudaError_t(status))) : nullptr, 0;
}
}
