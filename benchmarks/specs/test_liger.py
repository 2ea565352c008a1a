"""The specs on Liger-Kernel's matching ops. Some fail: docs/checks/specs.md says why."""

import os

import torch
import torch.distributed.tensor
from liger_kernel import ops

from kernelbite.conformance import specs

DTYPES = os.environ.get("DTYPES", "float32 bfloat16 float16").split()
OPTIONS = {"arrays": "torch", "dtypes": DTYPES, "backward": True}
ONE_BLOCK = {**OPTIONS, "max_width": 65536}


def geglu(x):
    return ops.LigerGELUMulFunction.apply(x, torch.ones_like(x))


def cross_entropy(logits, targets):
    return ops.LigerCrossEntropyFunction.apply(logits, targets, None, -100, 0.0, 0.0, "none")[0]


def rope(x, cos, sin):
    return ops.LigerRopeFunction.apply(x, x.detach().clone(), cos[None], sin[None])[0]


TestSoftmax = specs.softmax(ops.LigerSoftmaxFunction.apply, **ONE_BLOCK)
TestLayerNorm = specs.layer_norm(ops.LigerLayerNormFunction.apply, **ONE_BLOCK)
TestRmsNorm = specs.rms_norm(ops.LigerRMSNormFunction.apply, in_place=True, **ONE_BLOCK)
TestSwiglu = specs.swiglu(ops.LigerSiLUMulFunction.apply, in_place=True, **ONE_BLOCK)
TestGeglu = specs.gelu_tanh(geglu, in_place=True, **ONE_BLOCK)
TestCrossEntropy = specs.cross_entropy(cross_entropy, in_place=True, **OPTIONS)
TestRope = specs.rope(rope, in_place=True, **OPTIONS)
