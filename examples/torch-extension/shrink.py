from pathlib import Path

import torch
from torch.utils.cpp_extension import load

HERE = Path(__file__).parent

load("example", [str(HERE / "binding.cpp"), str(HERE / "shrink.cu")], is_python_module=False)


def shrink(x: torch.Tensor, threshold: float) -> torch.Tensor:
    """Each value moved towards 0 by `threshold`, and no further than 0."""
    x = x.contiguous()
    out = torch.empty_like(x)
    torch.ops.example.shrink(x, threshold, out)
    return out
