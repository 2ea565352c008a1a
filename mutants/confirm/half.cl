// The nearest half, as a float.
static inline float half_rounded(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return vload_half(0, (half *)&bits);
}
