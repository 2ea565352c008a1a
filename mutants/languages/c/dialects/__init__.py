"""All in which OpenCL C and CUDA C++ differ. The rest of the package asks a `Dialect`, and names neither."""

from kernelbite.mutants.languages.c.dialects._cuda import Cuda
from kernelbite.mutants.languages.c.dialects._dialect import PLAIN, Dialect, can_nudge, narrower
from kernelbite.mutants.languages.c.dialects._nvcc import Nvcc
from kernelbite.mutants.languages.c.dialects._opencl import OpenCL

__all__ = ["DIALECTS", "PLAIN", "Dialect", "can_nudge", "narrower"]

DIALECTS: dict[str, Dialect] = {"opencl": OpenCL(), "cuda": Cuda(), "nvcc": Nvcc()}
