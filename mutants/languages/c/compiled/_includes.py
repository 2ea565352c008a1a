"""Which libraries' headers a kernel's code is compiled with. All of torch's take a minute, and it seldom needs any."""

import re
from collections.abc import Collection, Iterator, Sequence

from kernelbite.mutants.languages.c.parse.tokens import Token

_TORCH = re.compile(r"(torch|ATen|c10|THC)/.*")
_TORCH_NAMES = re.compile(r"torch|at|c10|C10_\w+|CUDA_KERNEL_\w+|gpuAtomic\w+")
_TORCH_FOR_DEVICES = re.compile(
    r".*\.cuh|.*/KernelUtils\.h|c10/(util|macros)/.*|.*/CUDAMathCompat\.h|torch/headeronly/.*"
)
_FOR_THE_HOST = re.compile(
    r"(pybind11|nanobind|gtest|gmock|catch2|benchmark|boost|fmt|opencv2|sys|nvtx3)/.*|Python\.h|helper_(?!math)\w+\.h"
    r"|(cublas|cudnn|cusparse|cusolver|cufft|nccl|nvToolsExt|mpi|omp|doctest|unistd|cuda_profiler)\w*\.h"
    r"|(io|f|s|o|i)stream|iomanip|string|vector|(unordered_)?(map|set)|list|deque|queue|random|chrono|thread|mutex"
    r"|memory|filesystem|regex|stdexcept|future|thrust/(host|device)_vector\.h"
)
_ONLY_IF_NAMED = {
    "cub": re.compile(r"cub/.*"),
    "thrust": re.compile(r"thrust/.*"),
    "cooperative_groups": re.compile(r"cooperative_groups.*"),
}
_USUAL = ("cstdint", "cstdio", "cfloat", "climits", "cassert")
"""Those that are left out would have brought these in."""
_BRINGS = {
    r"(__)?half(2|_raw)?|__\w*half\w*": "cuda_fp16.h",
    r"(__)?nv_bfloat\w+|__\w*bfloat\w*": "cuda_bf16.h",
    r"numeric_limits": "limits",
    r"is_\w+|enable_if\w*|conditional\w*": "type_traits",
    r"std": "algorithm",
}
_OF_TORCH = {
    r".*": ("c10/macros/Macros.h", "c10/util/Half.h", "c10/util/BFloat16.h"),
    r"complex": ("c10/util/complex.h",),
    r"\w*(TensorAccessor|PtrTraits)\w*": ("ATen/core/TensorAccessor.h",),
    r"acc_type": ("ATen/AccumulateType.h",),
    r"opmath_type": ("ATen/OpMathType.h",),
}
_ALIASES = "namespace at { using namespace c10 ; } namespace torch { using namespace at ; }"


def choices(tokens: Sequence[Token], more_words: Collection[str]) -> Iterator[list[Token]]:
    """The code with the fewest headers that may do, and then with all that the file has."""
    light = list(_without_directives_to_torch(tokens))
    words = {*(token.text for token in light), *more_words}
    of_torch = any(map(_TORCH_NAMES.fullmatch, words)) and any(_TORCH.fullmatch(_header(one)) for one in tokens)
    light = list(tokens) if of_torch else light
    kept = [token for token in light if not _header(token) or is_needed(_header(token), words, of_torch)]
    if len(kept) < len(tokens):
        headers = [*_USUAL, *(header for name, header in _BRINGS.items() if _has(name, words))]
        headers += [one for name, some in _OF_TORCH.items() if of_torch and _has(name, words) for one in some]
        added = [*(f"#include <{header}>" for header in headers), *(_ALIASES.split() if of_torch else ())]
        # They go where the first was left out, after the macros that may configure them.
        at = next(
            (at for at, (one, other) in enumerate(zip(tokens, kept, strict=False)) if one is not other), len(kept)
        )
        yield [*kept[:at], *(Token(text, tokens[at].path) for text in added), *kept[at:]]
    yield list(tokens)


def _without_directives_to_torch(tokens: Sequence[Token]) -> Iterator[Token]:
    """`using namespace at;` is no sign that the kernel uses it."""
    skipping = False
    for at, token in enumerate(tokens):
        words = [one.text for one in tokens[at : at + 3]] if token.text == "using" else []
        skipping |= words[1:2] == ["namespace"] and bool(_TORCH_NAMES.fullmatch(words[-1]))
        if not skipping:
            yield token
        skipping &= token.text != ";"


def is_needed(header: str, words: Collection[str], of_torch: bool) -> bool:
    if _TORCH.fullmatch(header):
        return of_torch and bool(_TORCH_FOR_DEVICES.fullmatch(header))
    unnamed = (pattern for name, pattern in _ONLY_IF_NAMED.items() if name not in words)
    return not any(pattern.fullmatch(header) for pattern in (_FOR_THE_HOST, *unnamed))


def _has(pattern: str, words: Collection[str]) -> bool:
    return any(map(re.compile(pattern).fullmatch, words))


def _header(token: Token) -> str:
    return token.text[len("#include <") : -1] if token.text.startswith("#include") else ""
