"""The sources of the three stages, with the options that suit a device."""

import functools
from typing import NamedTuple

from kernelbite.devices.cuda import nvrtc
from kernelbite.devices.device import Device
from kernelbite.devices.source import Language, Source
from kernelbite.gpu_impl.sources import KERNELS, PRELUDE, portable_source
from kernelbite.gpu_impl.sweep._plan import Plan
from kernelbite.models import constants
from kernelbite.strategy.job import METRICS

GPU_GROUP = 128
COASTED_BATCH = 8

_FILLS_A_GPU = 2**18
"""Fewer combinations take as long as the warp that trades most, and coasting slows that one down."""
_MOST_UNROLLED_ASSETS = 4
_BATCH = {True: 8, False: 4}
"""Bars that a thread reads ahead, on a GPU and elsewhere, if its signal is light."""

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
    """That of a CUDA GPU, whose compiler reports registers and spills."""
    may_coast: bool = False
    """A batch in which nothing happens may be settled in one step."""

    def options_with(self, **defines: object) -> tuple[str, ...]:
        defines |= {name: getattr(constants, name) for name in _CONSTANTS}
        defines["STORED"] = "float" if self.narrow else "double"
        return (*self.options, *(f"-D{name}={value}" for name, value in defines.items()))


def target_of(device: Device, narrow: bool, combinations: int = 1) -> Target:
    gpu, architecture = device.like_gpu, getattr(device, "architecture", "")
    may_coast = not gpu or combinations >= _FILLS_A_GPU
    return Target(device.language, device.strict_options, gpu, narrow, architecture, may_coast)


def coasts(target: Target, plan: Plan, assets: int, traced: bool) -> bool:
    return target.may_coast and assets == 1 and plan.light and not traced


@functools.cache
def hoist_source(target: Target) -> Source:
    options = target.options_with(EMA_UNROLL=16 if target.gpu else 1)
    return portable_source(KERNELS / "hoist_fill.cl", target.language, options)


@functools.lru_cache(maxsize=256)
def generated_source(target: Target, plan: Plan, assets: int, traced: bool) -> Source:
    """For CUDA, its launch bounds are a step or two below what the compiler would take, if it then spills nothing."""

    unrolled = assets <= (_MOST_UNROLLED_ASSETS if target.gpu else 1)
    batch = max(_BATCH[target.gpu] // assets, 1) if plan.light and not traced else 1
    coasting = coasts(target, plan, assets, traced)

    def within(registers: int) -> Source:
        options = target.options_with(
            REAL_BITS=64,
            ASSETS=assets,
            UNROLL_ASSETS=int(unrolled),
            TRACED=int(traced),
            METRICS=len(METRICS),
            BATCH=COASTED_BATCH if coasting else batch,
            COASTS=int(coasting),
            GROUP=GPU_GROUP,
            GROUPS=_REGISTER_FILE // (GPU_GROUP * registers),
        )
        return Source(target.language, plan.text, options, prelude=PRELUDE)

    free = within(_REGISTER_STEPS[-1])
    if not target.architecture or spills(target, free):
        return free
    used = nvrtc.resources(free, target.architecture)["simulate"].registers
    tighter = [step for step in reversed(_REGISTER_STEPS) if step < used]
    chosen = free
    for tight in map(within, tighter[: 2 if coasting else 1]):
        if spills(target, tight):
            break
        chosen = tight
    return chosen


def spills(target: Target, source: Source) -> bool:
    if not target.architecture:
        return False
    return any(kernel.spilled for kernel in nvrtc.resources(source, target.architecture).values())
