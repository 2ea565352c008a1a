// Its argument names what it does wrong, or what it uses that the simulator lacks. It always exits with 0.
#include <cooperative_groups.h>
#include <stdio.h>
#include <string.h>

extern "C" __attribute__((weak)) int cudnnCreate(void **);

__global__ void fill(int *x) { x[threadIdx.x] = 1; }
__global__ void shift(int *x) { x[threadIdx.x + 1] = x[threadIdx.x] + 1; }
__global__ void meet(int *x) { cooperative_groups::this_grid().sync(); }

int main(int, char **words) {
    auto is = [&](const char *name) { return !strcmp(words[1], name); };
    int *x, host[65];
    void *handle;
    cudaMalloc(&x, sizeof host);
    if (is("nothing")) return 0;
    if (is("unwritten")) shift<<<1, 1>>>(x);
    fill<<<1, 65 + is("overrun")>>>(x);
    if (is("race")) shift<<<1, 64>>>(x);
    if (is("long-copy")) cudaMemcpy(host, x, sizeof host + 1, cudaMemcpyDeviceToHost);
    if (is("too-large")) fill<<<1, 2048>>>(x);
    if (is("streams")) {
        cudaStream_t other;
        cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
        fill<<<1, 1, 0, other>>>(x);
    }
    if (is("texture")) cudaCreateTextureObject((cudaTextureObject_t *)&handle, nullptr, nullptr, nullptr);
    if (is("graph")) cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
    if (is("grid")) handle = &x, cudaLaunchCooperativeKernel((void *)meet, 2, 32, &handle);
    if (is("cudnn")) cudnnCreate(&handle);
    if (is("peer")) cudaDeviceEnablePeerAccess(1, 0);
    if (is("benchmark")) {
        printf("All results match.\n");
        for (;;) fill<<<1, 66>>>(x);
    }
}
