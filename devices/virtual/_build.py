"""From CUDA C++ to a module, through NVRTC and the toolkit's headers."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from kernelbite.devices.cuda import cupy_compiler, nvrtc, toolkit
from kernelbite.devices.source import Source
from kernelbite.devices.virtual.module import Module

ARCHITECTURE = "sm_80"

_STAND_INS_HEADERS = Path(__file__).resolve().parent / "standin" / "include"
_UNFUSED = re.compile(r"--?fmad[= ]+false")


def compiled(source: Source, *, like_cupy: bool, assembled: bool = True) -> nvrtc.Cubin:
    architecture = ARCHITECTURE if assembled else ARCHITECTURE.replace("sm", "compute")
    return nvrtc.compile_cubin(with_all_options(source, like_cupy=like_cupy), architecture)


def with_all_options(source: Source, *, like_cupy: bool) -> Source:
    """CuPy adds its headers, and flushes float32 subnormals whatever the options say."""
    options = list(source.options)
    if like_cupy and cupy_compiler.is_loaded():
        options = list(cupy_compiler.all_options(source.options))
    elif like_cupy:
        options += [f"-I{_STAND_INS_HEADERS}", "-ftz=true"]
    options += [f"-I{folder}" for folder in toolkit.include_folders()]
    options += ["-lineinfo"] * (not {"-lineinfo", "--generate-line-info", "-G", "--device-debug"} & set(options))
    return dataclasses.replace(source, options=tuple(options))


def module_of(source: Source, cubin: nvrtc.Cubin) -> Module:
    registers = {name: used.registers for name, used in nvrtc.reported(cubin.log).items()}
    return Module(cubin.ptx, {nvrtc.FILE: source.text}, registers, fusing=is_fusing(source.options))


def is_fusing(options: Sequence[str]) -> bool:
    return not any(_UNFUSED.fullmatch(option.strip()) for option in options)
