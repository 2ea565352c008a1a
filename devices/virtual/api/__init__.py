"""CUDA's runtime and cuBLAS on the simulator, for CuPy and compiled programs alike. The calls have CuPy's names."""
