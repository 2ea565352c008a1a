"""What a build runs as nvcc.

Each CUDA source is compiled by itself and for one architecture, with its PTX left readable. So relocatable device code
is turned off: the device linker would leave only machine code.
"""

import dataclasses
import json
import os
import pkgutil
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from kernelbite.core.errors import KernelbiteError
from kernelbite.devices.cudart import record
from kernelbite.devices.nvcc._arguments import CommandLine
from kernelbite.devices.nvcc._objects import Object, object_of
from kernelbite.devices.nvcc.compiles import HOOK, SETTINGS, Compile

_EXTERN_TAKEN_AS_STATIC = "20044"
"""A warning, though each file would then have a variable of its own."""
_REPLACED = ("architecture", "dropped")


def main(home: str) -> NoReturn:
    # A Makefile may export them, and a kernel is compiled again where they are not set.
    before, after = (os.environ.pop(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND"))
    try:
        sys.exit(_Wrapper(Path(home), CommandLine([*_words(before), *sys.argv[1:], *_words(after)])).run())
    except KernelbiteError as error:
        sys.exit(f"nvcc error   : kernelbite: {error}")
    except OSError as error:
        sys.exit(f"nvcc fatal   : {error}")
    except KeyboardInterrupt:
        sys.exit(130)


class _Wrapper:
    def __init__(self, home: Path, line: CommandLine) -> None:
        settings = json.loads((home / SETTINGS).read_text())
        self._home, self._line, self._nvcc = home, line, home / "real" / "nvcc"
        self._architecture: int = settings["architecture"]
        # Such as sm_90a, which has instructions that sm_90 lacks.
        special = any(f"_{self._architecture}a" in one.value for one in line.of("architecture"))
        virtual = f"compute_{self._architecture}{'a' * special}"
        code = virtual if settings["simulated"] else f"[{virtual.replace('compute', 'sm')},{virtual}]"
        self._ours = [f"-gencode=arch={virtual},code={code}", "-Xfatbin=-compress=false", "-lineinfo"]
        if line.value("-rdc", "--relocatable-device-code") == "true" or {"-dc", "--device-c"} & {
            *line.words("compile")
        }:
            self._ours.append(f"-diag-error={_EXTERN_TAKEN_AS_STATIC}")

    def run(self) -> int:
        line = self._line
        sources = [one.value for one in line.of("source")]
        if line.of("device link"):
            return self._nothing_to_link()
        if line.of("other phase") or not line.of("source", "input"):
            architecture = [word.replace("native", f"sm_{self._architecture}") for word in line.words("architecture")]
            return self._real([*line.without("architecture"), *architecture])
        if line.of("as it is") or not all(map(os.path.isfile, sources)):
            return self._in_one_call(sources)
        if not line.of("compile"):
            return self._link()
        if len(line.of("source", "input")) > 1 and line.value("-o", "--output-file"):
            return self._in_one_call(sources)  # for nvcc to reject
        others = line.of("input") and self._real(["-c", *line.without(*_REPLACED, "compile", "source")])
        return others or next(filter(None, map(self._compile, sources)), 0)

    def _in_one_call(self, sources: list[str]) -> int:
        line = self._line
        for source in sources:
            record.note("compile", source)
        marking = self._described(sources[0]).marking() if len(sources) == 1 else []
        phase = ["-c"] if line.of("compile") else ["-nodlink", f"-L{self._home}/lib"]
        return self._real([*phase, *line.without(*_REPLACED, "compile"), *self._ours, *marking])

    def _compile(self, source: str) -> int:
        line, made = self._line, self._object(source)
        if made.status:
            return made.status
        output = self._output(f"{Path(source).stem}.o")
        output.write_bytes(made.content)
        if any(one.name.endswith(("MD", "-with-compile")) for one in line.of("dependencies")):
            target = line.value("-MT", "--dependency-target-name") or _escaped(str(output))
            files = [_escaped(file) for file in made.read]
            rules = [" \\\n  ".join([f"{target} :", *files])]
            if line.value("-MP", "--generate-dependency-targets") is not None:
                rules += [f"{file}:" for file in files[1:]]
            rule = Path(line.value("-MF", "--dependency-output") or output.with_suffix(".d"))
            rule.write_bytes(os.fsencode("\n".join([*rules, ""])))
        return 0

    def _link(self) -> int:
        words = ["-nodlink", f"-L{self._home}/lib", self._ours[0]]
        with tempfile.TemporaryDirectory(prefix="kernelbite-nvcc-") as folder:
            for number, one in enumerate(self._line):
                if one.kind == "source":
                    if (made := self._object(one.value)).status:
                        return made.status
                    words.append(f"{folder}/{Path(one.value).stem}.{number}.o")
                    Path(words[-1]).write_bytes(made.content)
                elif one.kind not in _REPLACED and (one.kind, one.value) != ("language", "cu"):
                    words += one.words
            return self._real(words)

    def _nothing_to_link(self) -> int:
        output = self._output("a_dlink.o")
        return self._real(["-c", "-x", "c++", os.devnull, "-o", str(output), *self._host_compiler()])

    def _host_compiler(self) -> list[str]:
        named = self._line.value("-ccbin", "--compiler-bindir")
        return ["-ccbin", named] if named else []

    def _object(self, source: str) -> Object:
        compile = self._described(source)
        texts = pkgutil.resolve_name(hook)(compile) if (hook := os.environ.get(HOOK)) else {}
        made = object_of(compile, self._ours, texts)
        if made.status and texts:
            made = object_of(dataclasses.replace(compile, hooked=False), self._ours, {})
        sys.stderr.buffer.write(made.log)
        if made.status and (b"Unresolved extern" in made.log or f"#{_EXTERN_TAKEN_AS_STATIC}".encode() in made.log):
            raise KernelbiteError(f"{source} uses the device code of another file, which cannot be linked here")
        record.note("compile", str(compile.source))
        return made

    def _described(self, source: str) -> Compile:
        flags = tuple(self._line.words("flag"))
        return Compile(Path(os.path.abspath(source)), flags, Path.cwd(), self._nvcc, self._architecture)  # noqa: PTH100

    def _output(self, usual: str) -> Path:
        line = self._line
        return Path(line.value("-odir", "--output-directory") or "", line.value("-o", "--output-file") or usual)

    def _real(self, words: list[str]) -> int:
        return subprocess.call([self._nvcc, *words])


def _words(flags: str) -> list[str]:
    try:
        return shlex.split(flags)
    except ValueError:
        return flags.split()


def _escaped(name: str) -> str:
    return name.replace(" ", "\\ ").replace("#", "\\#")
