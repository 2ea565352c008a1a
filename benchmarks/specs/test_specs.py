"""Each kernel's only test."""

from subjects import OPTIONS, kernels

from kernelbite.conformance import specs

TestSoftmax = specs.softmax(kernels.softmax, **OPTIONS)
TestLayerNorm = specs.layer_norm(kernels.layer_norm, **OPTIONS)
TestMatmul = specs.matmul(kernels.matmul, **OPTIONS)
TestAttention = specs.attention(kernels.attention, **OPTIONS)
