"""nvcc's command line, taken apart."""

import os
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

# Each option that matters here, or takes a value that could be mistaken for a file: its names, with `=` if it has one.
_KINDS = {
    "output": "-o= --output-file= -odir= --output-directory=",
    "language": "-x= --x=",
    "compile": "-c --compile -dc --device-c -dw --device-w",
    "device link": "-dlink --device-link",
    "other phase": "-cuda --cuda -cubin --cubin -fatbin --fatbin -ptx --ptx -optix-ir --optix-ir -ltoir --ltoir -E"
    " --preprocess -M --generate-dependencies -MM --generate-nonsystem-dependencies",
    "as it is": "-v --verbose -dryrun --dryrun -keep --keep -save-temps --save-temps",
    "dependencies": "-MD --generate-dependencies-with-compile -MMD --generate-nonsystem-dependencies-with-compile"
    " -MP --generate-dependency-targets -MF= --dependency-output= -MT= --dependency-target-name=",
    "architecture": "-arch= --gpu-architecture= -code= --gpu-code= -gencode= --generate-code=",
    "dropped": "-rdc= --relocatable-device-code= -dlto --dlink-time-opt -lto --lto -gen-opt-lto --gen-opt-lto -G"
    " --device-debug -dopt= --dopt= -Xfatbin= --fatbin-options= -compress-mode= --compress-mode= -no-compress"
    " --no-compress -lineinfo --generate-line-info -nodlink --no-device-link -t= --threads= -ewp"
    " --extensible-whole-program",
    "link": "-l= --library= -L= --library-path= -Xlinker= --linker-options= -Xnvlink= --nvlink-options= -cudart="
    " --cudart= -cudadevrt= --cudadevrt= -shared --shared -lib --lib -link --link -run --run -run-args= --run-args="
    " -Xarchive= --archive-options= -arbin= --archiver-binary=",
    "options": "-optf= --options-file=",
    "flag": "-include= --pre-include= -D= --define-macro= -U= --undefine-macro= -I= --include-path= -isystem="
    " --system-include= -ccbin= --compiler-bindir= -ldir= --libdevice-directory= -O= --optimize= -std= --std="
    " -Xcompiler= --compiler-options= -Xptxas= --ptxas-options= -Xcudafe= --cudafe-options= -Xcicc= -keep-dir="
    " --keep-dir= -maxrregcount= --maxrregcount= -ftz= --ftz= -prec-div= --prec-div= -prec-sqrt= --prec-sqrt= -fmad="
    " --fmad= -default-stream= --default-stream= -Werror= --Werror= -diag-error= --diag-error= -diag-suppress="
    " --diag-suppress= -diag-warn= --diag-warn= -m= --machine= -e= --entries= -split-compile= --split-compile="
    " -ftemplate-depth= --ftemplate-depth= -ftemplate-backtrace-limit= --ftemplate-backtrace-limit= -Ofc="
    " --Ofast-compile= -static-global-template-stub= --static-global-template-stub= -frandom-seed= --frandom-seed="
    " -device-entity-has-hidden-visibility= --device-entity-has-hidden-visibility= -time= --time= -iquote= -idirafter=",
}
_OPTIONS = {name.rstrip("="): (kind, name.endswith("=")) for kind, names in _KINDS.items() for name in names.split()}


@dataclass(frozen=True)
class Argument:
    kind: str
    """One of `_KINDS`, or "source" for CUDA C++, or "input" for any other file."""
    words: tuple[str, ...]
    name: str = ""
    value: str = ""


class CommandLine(list[Argument]):
    def __init__(self, words: Iterable[str]) -> None:
        given = list(_read(iter(words)))
        all_cuda = [one.value for one in given if one.kind == "language"][-1:] == ["cu"]
        for one in given:
            is_source = one.kind == "input" and (all_cuda or one.value.endswith(".cu"))
            self.append(Argument("source", one.words, value=one.value) if is_source else one)

    def of(self, *kinds: str) -> list[Argument]:
        return [one for one in self if one.kind in kinds]

    def words(self, *kinds: str) -> list[str]:
        return [word for one in self.of(*kinds) for word in one.words]

    def without(self, *kinds: str) -> list[str]:
        return [word for one in self if one.kind not in kinds for word in one.words]

    def value(self, *names: str) -> str | None:
        """That of the last option with one of these names."""
        return next((one.value for one in reversed(self) if one.name in names), None)


def _read(words: Iterator[str]) -> Iterator[Argument]:
    for word in words:
        name, joined, value = word.partition("=")
        if name not in _OPTIONS and word[:2] in ("-l", "-L"):
            name, joined, value = word[:2], "=", word[2:]
        kind, has_value = _OPTIONS.get(name, ("flag" if word.startswith("-") else "input", False))
        taken = (word, next(words, "")) if has_value and not joined else (word,)
        value = word if kind == "input" else taken[1] if len(taken) > 1 else value
        if kind == "options" and all(map(os.path.isfile, value.split(","))):  # else nvcc says which is missing
            for file in value.split(","):
                yield from _read(iter(shlex.split(os.fsdecode(Path(file).read_bytes()))))
        else:
            yield Argument(kind, taken, name, value)
