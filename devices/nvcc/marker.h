// Forced into each CUDA source by the wrapper. See compiles.py.
#ifdef __CUDACC__
#define KERNELBITE_QUOTED(text) #text
#define KERNELBITE_TEXT_OF(macro) KERNELBITE_QUOTED(macro)
static __device__ __attribute__((used)) char kb_compile[] = KERNELBITE_TEXT_OF(KERNELBITE_COMPILE);
#endif
