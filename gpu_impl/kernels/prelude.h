// The few words in which CUDA C++ and OpenCL C differ. Every kernel file is compiled behind this one.
#ifdef __CUDACC__

typedef long long i64;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define BOUNDED(threads, groups) __launch_bounds__(threads, groups)
#define RESTRICT __restrict__
#define RARELY(condition) __builtin_expect(condition, 0)
#define BARRIER() __syncthreads()
#define THREAD_ID ((i64)blockIdx.x * blockDim.x + threadIdx.x)
#define GROUP_ID ((i64)blockIdx.x)
#define LOCAL_ID ((int)threadIdx.x)
#define MISSING __longlong_as_double(0x7ff8000000000000LL)
#define ENDLESS __longlong_as_double(0x7ff0000000000000LL)
#define BITS_OF_FLOAT(x) __float_as_int(x)
#define FLOAT_OF_BITS(x) __int_as_float(x)
#define BITS_OF_DOUBLE(x) __double_as_longlong(x)
#define DOUBLE_OF_BITS(x) __longlong_as_double(x)

#else

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
typedef long i64;
typedef unsigned long u64;
#define KERNEL __kernel
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define BOUNDED(threads, groups)
#define RESTRICT restrict  // for a kernel's own parameters: Oclgrind cannot run it on an inlined function's
#define RARELY(condition) (condition)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD_ID ((i64)get_global_id(0))
#define GROUP_ID ((i64)get_group_id(0))
#define LOCAL_ID ((int)get_local_id(0))
#define MISSING as_double(0x7ff8000000000000L)
#define ENDLESS as_double(0x7ff0000000000000L)
#define BITS_OF_FLOAT(x) as_int(x)
#define FLOAT_OF_BITS(x) as_float(x)
#define BITS_OF_DOUBLE(x) as_long(x)
#define DOUBLE_OF_BITS(x) as_double(x)

// PoCL's library is built for Intel's processors, and on AMD's it is not inlined: even `fabs` is a call, which spills
// every register and keeps its loop from being vectorised. So the commonest are defined here, by the names that PoCL
// gives them. To a checker and to the mutation engine, which know no such names, `fabs` stays the built-in.
#ifdef __x86_64__
#define BUILT_IN inline __attribute__((overloadable, always_inline))
#define BUILT_INS(type, suffix)                                                     \
    BUILT_IN type _cl_fabs(type x) { return __builtin_fabs##suffix(x); }            \
    BUILT_IN type _cl_sqrt(type x) { return __builtin_sqrt##suffix(x); }            \
    BUILT_IN type _cl_fmin(type x, type y) { return __builtin_fmin##suffix(x, y); } \
    BUILT_IN type _cl_fmax(type x, type y) { return __builtin_fmax##suffix(x, y); } \
    BUILT_IN int _cl_isfinite(type x) { return __builtin_isfinite(x); }             \
    BUILT_IN int _cl_isnan(type x) { return __builtin_isnan(x); }                   \
    BUILT_IN int _cl_signbit(type x) { return __builtin_signbit(x) != 0; }
BUILT_INS(float, f)
BUILT_INS(double, )
#endif

#endif

// The type of a series in memory. Arithmetic on it is always in double.
#ifndef STORED
#define STORED double
#endif

typedef unsigned int u32;

// Before a loop over an array that must stay in registers.
#define UNROLLED _Pragma("unroll")

// A kernel written over `real` is built once for each width. A literal that is not whole needs a cast, as in
// `(real)0.5`: without one, the float32 build would compute in double.
#if REAL_BITS == 32
typedef float real;
typedef int real_bits;
#define BITS_OF(x) BITS_OF_FLOAT(x)
#define REAL_OF(x) FLOAT_OF_BITS(x)
#elif REAL_BITS == 64
typedef double real;
typedef i64 real_bits;
#define BITS_OF(x) BITS_OF_DOUBLE(x)
#define REAL_OF(x) DOUBLE_OF_BITS(x)
#endif
