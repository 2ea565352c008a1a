"""One kernel of a file with host code, as a text that NVRTC compiles and that leads back to the file's own lines."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from kernelbite.core.c_lexer import Lexeme
from kernelbite.devices.registry import get_device
from kernelbite.devices.source import Source
from kernelbite.devices.virtual.host_headers import with_device_headers
from kernelbite.mutants.languages.c.compiled._includes import is_needed
from kernelbite.mutants.languages.c.compiled._slicing import Slicer
from kernelbite.mutants.languages.c.parse.preprocessor import preprocess_by_guess
from kernelbite.mutants.languages.c.parse.tokens import File
from kernelbite.mutants.languages.c.parse.tracing import Tracer

_ASSUMED = (
    "__NVCC__",
    "__CUDACC__",
    "__CUDACC_RTC__",
    "__CUDA_ARCH__=900",
    "__CUDACC_VER_MAJOR__=13",
    "__cplusplus=201703L",
)
"""They decide only what is cut. The conditions stay in the text, for the compiler."""
_FOR_DEVICES = re.compile(
    r"(cuda_(fp\d+|bf16|pipeline\w*|awbarrier\w*)|mma|curand_kernel|math_constants|cuComplex|cooperative_groups)\.h"
    r"|(cooperative_groups|cuda|thrust|cupy|cutlass|cute)/.*|cub/(?!cub\.cuh|device/).*"
)
_BUILT_IN = re.compile(
    r"(std\w+|math|float|limits|assert|string|time|cuda|cuda_runtime\w*|device_\w+|vector_(types|functions))\.h|cub/.*"
)
_BRINGS = {
    r"(__)?half(2|_raw)?|__\w*half\w*": "#include <cuda_fp16.h>",
    r"(__)?nv_bfloat\w+|__\w*bfloat\w*": "#include <cuda_bf16.h>",
    r"u?int(\d+|ptr|max)_t|U?INT\d+_(MAX|MIN)|SIZE_MAX": "#include <cuda/std/cstdint>",
    r"(FLT|DBL)_[A-Z_]+": "#include <cuda/std/cfloat>",
    r"U?(CHAR|SHRT|INT|LONG|LLONG)_(MAX|MIN|BIT)": "#include <cuda/std/climits>",
    r"uint": "typedef unsigned int uint;",
    r"ushort": "typedef unsigned short ushort;",
    r"ulong": "typedef unsigned long ulong;",
    r"std": "namespace std {}",
}
"""What the host's headers would have declared."""
_OF_CUB = re.compile(r"(Block|Warp)(Reduce|Scan|Load|Store|Exchange|MergeSort)|Block(RadixSort|Histogram)")
"""NVRTC refuses cub/cub.cuh, so each gets its own header."""
_OF_STD = "".join(f"#include <{name}>\n" for name in ("cmath", "cstdint", "limits", "type_traits", "utility"))
_OF_MATH_H = {
    **dict.fromkeys(("INFINITY", "HUGE_VALF"), "__int_as_float(0x7f800000)"),
    "HUGE_VAL": "__longlong_as_double(0x7ff0000000000000LL)",
    "NAN": "__int_as_float(0x7fc00000)",
    "M_PI": math.pi,
    "M_PI_2": math.pi / 2,
    "M_PI_4": math.pi / 4,
    "M_1_PI": 1 / math.pi,
    "M_2_PI": 2 / math.pi,
    "M_E": math.e,
    "M_LN2": math.log(2),
    "M_LN10": math.log(10),
    "M_LOG2E": math.log2(math.e),
    "M_SQRT2": math.sqrt(2),
    "M_SQRT1_2": math.sqrt(0.5),
    "M_2_SQRTPI": 2 / math.sqrt(math.pi),
}
"""They are given as options, in which no mutant is planted."""


class Excerpts:
    """Of one file, as it reads with the `-D` and `-I` among `options`."""

    def __init__(self, path: Path, options: Sequence[str]) -> None:
        self._path, self._options = path.resolve(), tuple(options)
        self._tracer = Tracer(self._path.parent)
        source = Source("cuda", self._tracer.read(self._path).text, (*(f"-D{one}" for one in _ASSUMED), *options))
        self._expanded = preprocess_by_guess(self._path, source, self._tracer, get_device("cuda-sim"))
        self._slicer = Slicer(self._expanded.tokens)
        self.words = [token.text for token in self._expanded.tokens]
        """With the macros expanded."""

    def words_of(self, kernel: str) -> list[str]:
        return [token.text for token in self._slicer.device_code(*_roots(kernel))]

    def source(self, kernel: str) -> Source:
        """`kernel` is as C++ names it, such as `demo::scale<float>`."""
        kept = self._slicer.device_code(*_roots(kernel))
        texts = [token.text for token in kept]
        words = {*texts, *_roots(kernel)[1]}
        lines = [line for name, line in _BRINGS.items() if any(map(re.compile(name).fullmatch, words))]
        if any(one == "std" and after == "::" and before != "::" for before, one, after in _threes(texts)):
            lines.append(with_device_headers(_OF_STD))
        for name in sorted(filter(_OF_CUB.fullmatch, words)) if "cub" in words else ():
            parts = [part.lower() for part in re.findall(r"[A-Z][a-z]+", name)]
            lines.append(f"#include <cub/{parts[0]}/{'_'.join(parts)}.cuh>")
        lines += self._pieces(self._path, self._dropped({id(token) for token in kept}), words, set(), ())
        constants = [f"-D{name}={value}" for name, value in _OF_MATH_H.items() if name in words]
        options = (*self._options, "--device-as-default-execution-space", *constants)
        return Source("cuda", "\n".join([*lines, ""]), options, (kernel,))

    def _dropped(self, kept: Collection[int]) -> dict[File, set[int]]:
        """Offsets in each file. A macro's call stays if any of what it makes does."""
        offsets: dict[bool, dict[File, set[int]]] = {True: defaultdict(set), False: defaultdict(set)}
        runs = itertools.groupby(self._expanded.tokens, lambda token: (id(token) in kept, token.path[0].file))
        for (stays, file), run in runs:
            spans = [token.path[0] for token in run]
            offsets[stays][file].update(range(spans[0].start, max(span.end for span in spans)))
        return {file: dropped - offsets[True][file] for file, dropped in offsets[False].items()}

    def _pieces(
        self, path: Path, dropped: dict[File, set[int]], words: set[str], seen: set[Path], within: tuple[Path, ...]
    ) -> Iterator[str]:
        """The stretches that stay, each under its `#line`, with the project's headers in place of their includes."""
        file = self._tracer.read(path)
        if path in within or (path in seen and re.search(r"#\s*(pragma\s+once|ifndef|if\s*!\s*defined)", file.code)):
            return
        seen.add(path)
        gone, run = dropped.get(file, set()), list[Lexeme]()

        def flush() -> Iterator[str]:
            if run and [one.text for one in run] != [";"]:
                line, column = file.position(run[0].start)
                yield f'#line {line} "{path.as_posix()}"\n{" " * (column - 1)}{file.text[run[0].start : run[-1].end]}'
            run.clear()

        for line in _lines(file.lexemes):
            header = self._expanded.inclusions.get((file, line[0].start))
            for lexeme, stays in zip(line, _staying(line, gone, words), strict=True):
                # Only a stretch that opens a line is traced by its number.
                if header or not stays or (lexeme.opens_line and run and not run[0].opens_line):
                    yield from flush()
                if stays and not header:
                    run.append(lexeme)
            if header:
                yield from self._pieces(header, dropped, words, seen, (*within, path))
        yield from flush()


def _roots(kernel: str) -> tuple[str, list[str]]:
    name, _, arguments = kernel.partition("<")
    return name.rpartition("::")[2].strip(), re.findall(r"\w+", arguments)


def _threes(texts: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    return zip(["", *texts], texts, texts[1:], strict=False)


def _lines(lexemes: Sequence[Lexeme]) -> Iterator[Sequence[Lexeme]]:
    starts = [at for at, lexeme in enumerate(lexemes) if lexeme.opens_line]
    return (lexemes[start:stop] for start, stop in itertools.pairwise([*starts, len(lexemes)]))


def _staying(line: Sequence[Lexeme], gone: Collection[int], words: Collection[str]) -> list[bool]:
    if line[0].text != "#":
        return [lexeme.start not in gone for lexeme in line]
    directive, rest = "".join(one.text for one in line[1:2]), "".join(one.text for one in line[2:])
    if directive == "pragma":
        return [rest != "once" and line[0].start not in gone] * len(line)
    if directive == "include" and rest[:1] in ('"', "<"):
        # One of the project's that was not found stays, for the compiler to name.
        header = rest[1:-1]
        usable = _FOR_DEVICES.fullmatch(header) or (
            rest[0] == '"' and "." in header and not _BUILT_IN.fullmatch(header)
        )
        return [bool(usable) and is_needed(header, words, False)] * len(line)
    return [True] * len(line)
