"""PTX, loaded: its variables, and launches of its kernels. Every library that runs on `cuda-sim` comes through here."""

import array
import contextlib
import ctypes
import functools
import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from kernelbite.core import cache
from kernelbite.core.errors import InputError
from kernelbite.devices.virtual import _library, _limits, memory, recall, streams
from kernelbite.devices.virtual._findings import plain_name, report
from kernelbite.devices.virtual._parameter_names import parameter_names
from kernelbite.devices.virtual._structures import GIVEN, LAUNCH, PROGRAM, REGION, Outcome, address_of, given
from kernelbite.devices.virtual.checks import ALL_CHECKS, Check
from kernelbite.devices.virtual.lowering import program as lowered
from kernelbite.devices.virtual.lowering.steps import lower
from kernelbite.devices.virtual.ptx.syntax import BITS, Function, Number, Unreadable, Variable
from kernelbite.devices.virtual.ptx.unit import Unit, bits_of
from kernelbite.devices.virtual.refusal import refusal

_WAYS: tuple[streams.Way, ...] = ("reads", "writes", "atomically updates")
_TELL_THE_USES = Check.BOUNDS | Check.STREAMS
"""Without these checks it is not known what memory a launch has touched."""
_UNWATCHED = "kb_"
"""The words through which a mutant talks to the engine."""


class Module:
    def __init__(
        self,
        ptx: str,
        texts: Mapping[str, str] | None = None,
        registers: Mapping[str, int] | None = None,
        *,
        fusing: bool = True,
    ) -> None:
        """`texts` has the sources that are no files, by their names, and `registers` what ptxas gave each kernel.

        `fusing` is off if ptxas would be told `--fmad=false`.
        """
        self.ptx, self.texts, self.registers, self.fusing = ptx, texts or {}, registers or {}, fusing
        self._kernels: dict[str, Kernel] = {}
        self._variables: dict[str, memory.Allocation] = {}
        self._pointed_to: dict[str, list[str]] = {}

    @functools.cached_property
    def unit(self) -> Unit:
        with _refusing():
            return Unit(self.ptx)

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.ptx.encode()).hexdigest()

    def kernel(self, name: str) -> "Kernel":
        if name not in self._kernels:
            kernels = {key: function for key, function in self.unit.functions.items() if function.is_kernel}
            if name not in kernels:
                mangled = name in (plain_name(key, of_kernel=True) for key in kernels)
                raise InputError(f"the program has no kernel named {name}" + ': declare it extern "C"' * mangled)
            self._kernels[name] = Kernel(self, kernels[name])
        return self._kernels[name]

    def variable(self, name: str) -> memory.Allocation:
        if name not in self._variables:
            with _refusing():
                variable = self.unit.variable(name)
                if variable is None or variable.space == "shared":
                    raise InputError(f"the program has no variable named {name}")
                self._variables[name] = memory.Allocation(variable.size, written=True)
                self._initialise(variable)
        return self._variables[name]

    def reached_from(self, names: Sequence[str]) -> list[Variable]:
        """These variables, and those whose addresses they start with."""
        reached = list(dict.fromkeys(names))
        for name in reached:
            self.variable(name)
            reached += [other for other in self._pointed_to[name] if other not in reached]
        return list(filter(None, map(self.unit.variable, reached)))

    def _initialise(self, variable: Variable) -> None:
        size, content = BITS[variable.type] // 8, bytearray()
        pointed_to = self._pointed_to[variable.name] = []
        for element in self.unit.initial(variable):
            if isinstance(element, Number):
                value = bits_of(element, variable.type)
            elif isinstance(of := element[0].of, str):
                value = lowered.function_address(list(self.unit.functions).index(of)) >> 8 * element[1]
            else:
                pointed_to.append(of.name)
                value = self.variable(of.name).ptr + element[0].offset >> 8 * element[1]
            content += (value % (1 << 8 * size)).to_bytes(size, "little")
        self._variables[variable.name].bytes()[: len(content)] = content


class Kernel:
    launched: ClassVar[int] = 0
    """Launches that have run, of any kernel."""

    def __init__(self, module: Module, function: Function) -> None:
        self._module, self._function = module, function
        self.name, self.parameters = plain_name(function.name, of_kernel=True), function.parameters
        self._offsets = lowered.offsets_of(self.parameters)
        self.registers = module.registers.get(function.name, 0)
        stated = function.bounds.get("reqntid") or function.bounds.get("maxntid") or (_limits.MOST_THREADS,)
        # Registers are given out to a warp in eights, from one of four equal parts.
        warps = _limits.MOST_REGISTERS // 4 // (32 * 8 * math.ceil(self.registers / 8 or 1)) * 4
        self.most_threads = min(math.prod(stated), 32 * warps, _limits.MOST_THREADS)

    @property
    def shared_bytes(self) -> int:
        """The static ones."""
        return sum(size for name, size in self._program.shared if name != lowered.RESERVED.name)

    @functools.cached_property
    def parameter_names(self) -> list[str]:
        """As findings call them."""
        count = len(self.parameters)
        found = (parameter_names(text, self.name, count) for text in self._module.texts.values())
        return _labels(next(filter(None, found), []), count)

    def unfit(self, grid: Sequence[int], block: Sequence[int], shared_bytes: int) -> str:
        """Why a GPU would not start it, or nothing."""
        if why := _limits.unfit_launch(grid, block, shared_bytes and shared_bytes + self.shared_bytes):
            return why
        required = self._function.bounds.get("reqntid")
        if required and tuple(block) != (*required, 1, 1)[:3]:
            return f"it was compiled for blocks of {required}, and not of {tuple(block)}"
        if math.prod(block) <= self.most_threads:
            return ""
        bounded = self.most_threads == math.prod(self._function.bounds.get("maxntid", (0,)))
        limit = "its launch bounds" if bounded else f"its {self.registers} registers for each thread"
        return f"a block of {math.prod(block):,} threads has more than the {self.most_threads:,} that {limit} allow"

    def launch(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        arguments: Sequence[bytes],
        *,
        shared_bytes: int = 0,
        checks: Check = ALL_CHECKS,
        stream: streams.Stream = streams.DEFAULT,
        names: Sequence[str] = (),
        tiles: bool = False,
        most_steps: int = 0,
    ) -> None:
        """It has ended when this returns. As in CUDA, a parameter takes its bytes whatever their type.

        `tiles` is for code that a compiler such as Triton's has spread over the threads: see runtime/tiles.h.
        A launch whose warps would take more than `most_steps` million steps is refused, unless that is 0.
        """
        __tracebackhide__ = True
        if why := self.unfit(grid, block, shared_bytes):
            raise InputError(f"{self.name} cannot be launched: {why}")
        if len(arguments) < len(self.parameters):
            raise InputError(f"{self.name} takes {len(self.parameters)} arguments, and was given {len(arguments)}")
        packed = bytearray(self._offsets[-1])
        for offset, parameter, argument in zip(self._offsets, self.parameters, arguments, strict=False):
            packed[offset : offset + min(parameter.size, len(argument))] = argument[: parameter.size]
        values, table = bytes(packed), self._table(tuple(names))
        sizes = len(values), len(self.parameters), shared_bytes, checks, streams.Stream.made > 1, tiles, most_steps
        launch = LAUNCH.pack(address_of(self._linked[0]), address_of(values), address_of(table), *sizes, *grid, *block)
        notes: list[tuple[int, int, str]] = []
        with _library.LOCK:
            if recall.current is None or checks & _TELL_THE_USES != _TELL_THE_USES:
                uses = self._run(launch, notes).uses
            else:
                code = self._module.digest, self._module.fusing, self._function.name
                form = code, tuple(names), sizes, tuple(grid), tuple(block)
                variables = [self._module.variable(one.name) for one in self._variables]
                uses = recall.current.launch(form, values, variables, lambda: self._run(launch, notes))
        stream.work(uses)
        if notes:
            report(self.name, notes, self._program, self._module.texts)
        Kernel.launched += 1

    def _table(self, names: tuple[str, ...]) -> bytes:
        tables: dict[tuple[str, ...], bytes] = vars(self).setdefault("_tables", {})
        if names not in tables:
            labels = _labels(names, len(self.parameters)) if names else self.parameter_names
            sizes = (parameter.size for parameter in self.parameters)
            tables[names] = b"".join(map(given, self._offsets, sizes, labels))
        return tables[names]

    def _run(self, launch: bytes, notes: list[tuple[int, int, str]]) -> recall.Ran:
        """It adds to `notes`."""
        outcome = Outcome()
        _library.runtime().kb_sim_launch(launch, ctypes.byref(outcome))
        notes += [(n.gravity, n.key, n.text.decode(errors="replace")) for n in outcome.notes[: outcome.note_count]]
        packed = ctypes.string_at(outcome.regions, outcome.region_count * outcome.region_bytes)
        regions = [REGION.unpack_from(packed, at) for at in range(0, len(packed), outcome.region_bytes)]
        filled = {region[0] for region in regions if region[1] == region[-1]}
        return recall.Ran(list(self._uses(regions)), filled, quietly=not (notes or outcome.printed))

    def _uses(self, regions: list[tuple[int, ...]]) -> Iterator[tuple[memory.Allocation, str, streams.Use]]:
        for start, _, name, *prints, _ in regions:
            if any(prints) and (allocation := memory.find(start)) is not None:
                label = ctypes.string_at(name).decode()
                for way, low, high, bits in zip(_WAYS, prints[::3], prints[1::3], prints[2::3], strict=True):
                    if high and not label.startswith(f"`{_UNWATCHED}"):
                        exactly = (
                            memory.Span(bits + low // 8, (high + 7) // 8 - low // 8).bytes().copy() if bits else None
                        )
                        yield allocation, label, streams.Use(way, low, high, self.name, exactly)

    @functools.cached_property
    def _program(self) -> lowered.Program:
        module = self._module

        def make() -> bytes:
            with _refusing():
                return json.dumps(vars(lower(module.unit, self._function, fusing=module.fusing))).encode()

        key = f"{_library.fingerprint()} {module.digest} {module.fusing} {self._function.name}"
        return lowered.Program(**json.loads(cache.cached(_library.SECTION, key, make)))

    @functools.cached_property
    def _variables(self) -> list[Variable]:
        return self._module.reached_from([name for _, name, _ in self._program.addresses if name != lowered.PARAMETERS])

    @functools.cached_property
    def _linked(self) -> tuple[bytes, object]:
        """The runtime's `Program`, and what it points to."""
        program, module = self._program, self._module
        registers = np.zeros(program.register_bytes, np.uint8)
        constants = list(program.constants)
        for slot, name, offset in program.addresses:
            start = _library.runtime().kb_sim_arguments() if name == lowered.PARAMETERS else module.variable(name).ptr
            constants.append((slot, True, start + offset))
        for slot, wide, value in constants:
            registers[slot : slot + (256 if wide else 128)].view(np.uint64 if wide else np.uint32)[:] = value
        shared = b"".join(
            given(
                number * lowered.SHARED_STRIDE + lowered.SHARED_START,
                size,
                f"shared `{plain_name(name)}`",
                watched=name != lowered.RESERVED.name,
            )
            for number, (name, size) in enumerate(program.shared, 1)
        )
        variables = b"".join(
            given(
                module.variable(one.name).ptr,
                one.size,
                f"`{plain_name(one.name)}`",
                watched=one.space != "const" and not one.name.startswith(_UNWATCHED),
                writable=one.space != "const",
            )
            for one in self._variables
        )
        parts = [
            array.array("i", program.steps),
            array.array("I", (word % 2**32 for word in program.operands)),
            array.array("Q", _library.handlers(program.handlers)),
            array.array("B", registers.tobytes()),
            array.array("I", (word for pair in program.specials for word in pair)),
            array.array("B", shared),
            array.array("B", variables),
        ]
        counts = len(program.specials), len(program.shared), len(variables) // GIVEN.size
        sizes = len(program.steps) // lowered.STEP_WORDS, program.entry, program.register_bytes, *counts, *program.stack
        return PROGRAM.pack(*(part.buffer_info()[0] for part in parts), *sizes), parts


def _labels(names: Sequence[str], count: int) -> list[str]:
    return [f"`{names[n]}`" if n < len(names) and names[n] else f"argument {n + 1}" for n in range(count)]


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise refusal(f"a reader for this PTX: {error}") from None
