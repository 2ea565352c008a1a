"""The sources of the three stages, with the options that suit a device."""

import functools
from typing import NamedTuple

from kernelbite.core import _constants as constants
from kernelbite.gpu_impl._devices import nvrtc
from kernelbite.gpu_impl._devices.source import KERNELS, Language, Source, portable_source
from kernelbite.gpu_impl._sweep.placement import FOLDS
from kernelbite.gpu_impl._sweep.plan import Plan
from kernelbite.strategy._job import METRICS

SERIAL = ("ema", "rsi")
GPU_GROUP = 128

_REGISTER_FILE = 65536
_REGISTER_STEPS = (32, 40, 48, 56, 64, 72, 80, 96, 128, 168, 256)
"""Each is the most that a thread may have if one more group of `GPU_GROUP` threads is to fit a multiprocessor."""

_CONSTANTS = ("SUM_HEADROOM", "SUM_TURNOVER", "MOMENTS_HEADROOM", "MOMENTS_CANCELLATION", "LEAST_SCATTER")


class Target(NamedTuple):
    """What a source depends on, beside the strategy."""

    language: Language
    options: tuple[str, ...]
    gpu: bool
    narrow: bool
    architecture: str = ""
    """For CUDA."""

    def options_with(self, **defines: object) -> tuple[str, ...]:
        defines |= {name: getattr(constants, name) for name in _CONSTANTS}
        defines["STORED"] = "float" if self.narrow else "double"
        return (*self.options, *(f"-D{name}={value}" for name, value in defines.items()))


@functools.cache
def hoist_source(target: Target, op: str) -> Source:
    if op in FOLDS:
        unroll = 16 if target.gpu and op in SERIAL else 1
        options = target.options_with(FOLD=f"{op}_fold", FOLD_AT=f"{op}_at", UNROLL=unroll)
    else:
        options = target.options_with(ORIENTED="+" if op == "rolling_min" else "-")
    return portable_source(KERNELS / "hoist_fill.cl", target.language, options)


@functools.lru_cache(maxsize=64)
def generated_source(target: Target, plan: Plan, assets: int, traced: bool) -> Source:
    """For CUDA, its launch bounds are the tighter of two that the compiler meets without spilling."""
    light = target.gpu and assets == 1 and not any(slot.kind == "window" for slot in plan.slots)

    def within(registers: int) -> Source:
        options = target.options_with(
            ASSETS=assets,
            TRACED=int(traced),
            METRICS=len(METRICS),
            UNROLL=4 if light else 1,
            GROUP=GPU_GROUP,
            GROUPS=_REGISTER_FILE // (GPU_GROUP * registers),
        )
        return Source(target.language, plan.text, options, portable=True)

    free = within(_REGISTER_STEPS[-1])
    if target.language != "cuda":
        return free
    used = nvrtc.resources(free, target.architecture)["simulate"].registers
    tight = within(max((step for step in _REGISTER_STEPS if step < used), default=_REGISTER_STEPS[0]))
    return free if spills(target, tight) else tight


def spills(target: Target, source: Source) -> bool:
    if target.language != "cuda":
        return False
    return any(kernel.spilled for kernel in nvrtc.resources(source, target.architecture).values())
