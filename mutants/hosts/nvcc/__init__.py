"""Projects that nvcc compiles: executables, and extensions of torch."""
