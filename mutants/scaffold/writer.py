"""Finding sizes at which a kernel is safe to run, and writing its test."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kernelbite.core.errors import DeviceError, InputError
from kernelbite.core.files import write_whole
from kernelbite.devices.device import Device
from kernelbite.devices.registry import VARIABLE, get_device
from kernelbite.devices.source import Language
from kernelbite.mutants.scaffold._arguments import arguments_of
from kernelbite.mutants.scaffold._draft import Plan, building, draft
from kernelbite.mutants.scaffold._guesses import Guess, guesses
from kernelbite.mutants.scaffold._kernel import Kernel, read_kernel
from kernelbite.mutants.scaffold.wishes import Build, Wishes

_SUFFIXES: dict[str, Language] = {".cl": "opencl", ".cu": "cuda", ".cuh": "cuda"}
_CHECKERS = {"opencl": "oclgrind", "cuda": "cuda-sim"}
_SECONDS = 120
_RECORDER = "kernelbite.mutants.scaffold.recorder"
_SEARCH = "kernelbite.mutants.scaffold.search"
_ADVICE = "Give what the kernel needs with --grid, --block, --shared, --set, --length or --fill."


class Written(NamedTuple):
    test: Path
    kernel: str
    device: str
    """On which the outputs were recorded."""
    notes: list[str]


def scaffold(file: Path, name: str | None, out: Path | None, spec: str | None, build: Build, wishes: Wishes) -> Written:
    kernel, device, checker = kernel_in(file, name, spec, build)
    test = new_test(out, kernel.title, ".npz")
    arguments, unfilled = arguments_of(kernel)
    plan = Plan(kernel, arguments, wishes, building(kernel, file, test), guesses(kernel, arguments, wishes))
    objections = []
    try:
        for batch in [plan.guesses] if kernel.cuda else [[guess] for guess in plan.guesses]:
            objection, answer = run_module(_SEARCH, pickle.dumps(plan._replace(guesses=batch)), test, checker)
            if not objection:
                guess, notes = pickle.loads(answer)
                content = draft(kernel, arguments, guess, plan.build).encode()
                # Only now is it known to be safe on a device with no checks.
                objection, recording = run_module(_RECORDER, content, test, device)
            if not objection:
                write_whole(test.with_suffix(".npz"), recording)
                write_whole(test, content)
                notes = [_described(guess), *kernel.notes, *notes, *_warnings(plan, guess, unfilled)]
                return Written(test, kernel.name, device.spec, notes)
            objections.append(objection)
    except OSError as error:
        raise InputError(f"cannot write {test}: {error.strerror}") from None
    lines = [f"{kernel.name} runs cleanly at none of the sizes that were tried. At the first:", f"  {objections[0]}"]
    raise InputError("\n".join([*lines, _described(plan.guesses[0]), *kernel.notes, _ADVICE]))


def _described(guess: Guess) -> str:
    words = [f"--grid {','.join(map(str, guess.groups))}", f"--block {','.join(map(str, guess.group))}"]
    words += [f"--shared {guess.shared}"] * bool(guess.shared)
    for flag, given in (("--set", guess.values), ("--length", guess.lengths), ("--fill", guess.fills)):
        words += [f"{flag} {name}={value}" for name, value in given.items() if value != "mixed"]
    return f"Its launch: {' '.join(words)}"


def _warnings(plan: Plan, guess: Guess, unfilled: list[str]) -> Iterator[str]:
    if unfilled:
        yield f"The test does not set {', '.join(unfilled)}, so the kernel finds zeros there. Set them in `subject`."
    if "atomicAdd" in plan.kernel.code and any(one.is_float for one in plan.arguments if one.name in guess.outputs):
        yield "The kernel adds atomically, so on a GPU the last bits of its floats may differ from run to run."


def kernel_in(file: Path, name: str | None, spec: str | None, build: Build) -> tuple[Kernel, Device, Device]:
    """With the device that it is to run on, and the one that checks it first."""
    if file.suffix not in _SUFFIXES:
        raise InputError(f"cannot tell the language of {file}: its name must end in .cl, .cu or .cuh")
    text, language = text_of(file), _SUFFIXES[file.suffix]
    device, checker = _device(language, spec), get_device(_CHECKERS[language])
    return read_kernel(file, text, name, build, checker), device, checker


def text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {file}: {getattr(error, 'strerror', None) or 'it is not UTF-8 text'}") from None


def new_test(out: Path | None, name: str, *suffixes: str) -> Path:
    """Where the test goes. `suffixes` are those of the files that go beside it."""
    test = out or Path("tests" if Path("tests").is_dir() else ".", f"test_{name}.py")
    if test.suffix != ".py" or not test.parent.is_dir():
        raise InputError(f"--out takes a .py file in a folder that exists, not {test}")
    for path in (test, *map(test.with_suffix, suffixes)):
        if path.exists():
            raise InputError(f"{path} exists already; --out names another file")
    return test


def _device(language: Language, spec: str | None) -> Device:
    """Unless one is named, a real device for that language; for CUDA with no GPU, the simulator."""
    if (spec or os.environ.get(VARIABLE) or "auto") != "auto":
        device = get_device(spec)
        if device.language != language:
            raise InputError(f"{device} does not run {'CUDA' if language == 'cuda' else 'OpenCL'} kernels")
        return device
    try:
        return get_device(language)
    except DeviceError:
        if language == "cuda":
            return get_device("cuda-sim")
        raise


def run_module(module: str, content: bytes, test: Path, device: Device) -> tuple[str, bytes]:
    """What went wrong or nothing, and what `module` wrote. A guess may crash or hang, so it gets a process."""
    with tempfile.TemporaryDirectory(prefix="kernelbite-") as folder:
        recording, trial = Path(folder, "outputs.npz"), test.with_name(f".{test.name}.{os.getpid()}")
        command = [sys.executable, "-P", "-m", module, str(trial), str(recording)]
        try:
            trial.write_bytes(content)
            environment = {**os.environ, VARIABLE: device.spec}
            done = subprocess.run(command, env=environment, capture_output=True, timeout=_SECONDS, check=False)
        except subprocess.TimeoutExpired:
            raise InputError(
                f"the kernel did not end within {_SECONDS} s on {device}, with made-up inputs. {_ADVICE}"
            ) from None
        finally:
            trial.unlink(missing_ok=True)
        if done.returncode:
            return done.stdout.decode(errors="replace").strip() or f"it ended with status {done.returncode}", b""
        return "", recording.read_bytes()
