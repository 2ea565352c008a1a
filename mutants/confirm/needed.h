// Read first by every compile of a build, some of which are not of CUDA.
#ifdef __CUDACC__
#include "half.cu"
#include "nudged.cu"
#include "plain.cu"
#endif
