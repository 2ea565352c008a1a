"""Devices, the compile step and our kernels. Only `kernelbite.gpu_impl.ops` is public."""
