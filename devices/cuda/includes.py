"""The files that a CUDA program may read, for the key under which its code is cached. NVRTC does not list them."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelbite.devices.cuda import toolkit
from kernelbite.devices.source import Source

_INCLUDE = re.compile(rb'(?:#\s*include(?:_next)?\b|__has_include\s*\()\s*(?:[<"]([^>"\n]*)|(\w))')
_FOLDER = ("-I", "--include-path")
_FIRST = ("-include", "--pre-include")


def fingerprint(source: Source) -> str | None:
    """It errs towards more files, since conditions are not read. None if a macro names one."""
    folders = [Path(folder) for folder in _values(source.options, _FOLDER)]
    first = "".join(f'#include "{name}"\n' for name in _values(source.options, _FIRST))
    digest, seen, waiting = hashlib.sha256(), set(), [(Path.cwd(), (first + source.text).encode())]
    while waiting:
        home, text = waiting.pop()
        for name, macro in _INCLUDE.findall(text):
            if macro:
                return None
            for path in (folder / name.decode(errors="replace") for folder in (home, *folders)):
                if path.is_file() and (path := path.resolve()) not in seen:
                    seen.add(path)
                    content = path.read_bytes()
                    digest.update(repr((str(path), content)).encode())
                    waiting += [] if toolkit.is_header(path) else [(path.parent, content)]
    return digest.hexdigest()


def _values(options: Sequence[str], flags: tuple[str, ...]) -> Iterator[str]:
    rest = map(str.strip, options)
    for option in rest:
        if flag := next(filter(option.startswith, flags), None):
            yield (option.removeprefix(flag).lstrip("= ") or next(rest, "")).strip('"')
