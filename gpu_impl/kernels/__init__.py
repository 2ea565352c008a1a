"""Kernel files. Each compiles as CUDA C++ and as OpenCL C, behind prelude.h."""
