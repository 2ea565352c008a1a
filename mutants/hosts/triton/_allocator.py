"""On a GPU, `torch.empty` and its kin give zeros, as the simulator's new memory does.

torch's allocator hands back the last run's right answer, which would hide a mutant that drops a store.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from kernelbite.mutants.hosts.conditions import CONDITIONS


@functools.cache
def install() -> None:
    """It is enough to do so at the first launch, before which no answer can have been left."""
    for holder, name in (
        (torch, "empty"),
        (torch, "empty_like"),
        (torch, "empty_strided"),
        (torch.Tensor, "new_empty"),
    ):
        setattr(holder, name, _zeroing(getattr(holder, name)))


def _zeroing(empty: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(empty)
    def zeroed(*args: Any, **kwargs: Any) -> Any:
        tensor = empty(*args, **kwargs)
        if torch.compiler.is_compiling() or type(tensor) is not torch.Tensor or not tensor.is_cuda:
            return tensor
        fills = torch.are_deterministic_algorithms_enabled() and torch.utils.deterministic.fill_uninitialized_memory
        # In a graph, the zeros would be written again at every launch.
        if not (fills or CONDITIONS.fill or torch.cuda.is_current_stream_capturing()):
            tensor.data.zero_()
        return tensor

    return zeroed
