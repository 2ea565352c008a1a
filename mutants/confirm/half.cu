// The nearest half, as a float. An instance of a template for another type stays as it is.
template <class T> __device__ T half_rounded(T value) { return value; }
__device__ inline float half_rounded(float value) {
    asm("{ .reg .f16 bits; cvt.rn.f16.f32 bits, %0; cvt.f32.f16 %0, bits; }" : "+f"(value));
    return value;
}
