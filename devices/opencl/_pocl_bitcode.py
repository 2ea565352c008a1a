"""PoCL's optimised bitcode of a program, less the names that differ from one compile to the next."""

import hashlib
import re

from kernelbite.devices.source import Source

_BITCODE = re.compile(rb"BC\xc0\xde.*(tempfile_\w{6}\.cl).*", re.DOTALL)
_STRUCTURE = re.compile(r"\b(?:struct|union)\s+([A-Za-z]\w*)|\}\s*(?!(?:return|break|continue)\b)([A-Za-z]\w*)\s*;")
_ATTRIBUTES = re.compile(r"__attribute[^;{]*\)\s*\)")


def with_own_names(source: Source) -> str:
    """LLVM numbers a structure whose name it has met in any earlier program of the process.

    The last definition keeps PoCL's cache from handing this form to a build, which needs the built-in functions too.
    """
    names = {tag or typedef for tag, typedef in _STRUCTURE.findall(source.text)}
    # Under another name, an attribute such as `packed` would be ignored, where any other built-in would be an error.
    names -= set(re.findall(r"\w+", " ".join(_ATTRIBUTES.findall(source.text))))
    definitions = (f"#define {name} {name}{_ending(source).decode()}\n" for name in (*sorted(names), "KB_NOT_LINKED"))
    return "".join(definitions) + source.text


def bitcode_in(binary: bytes, source: Source) -> bytes | None:
    """A digest. A name can start at any bit, and have 6, 7 or 8 of them to a letter."""
    if (found := _BITCODE.search(binary)) is None:
        return None
    bits, ending = f"{int.from_bytes(found[0], 'little'):0{8 * len(found[0])}b}", _ending(source)
    spellings = [(name, width) for name in (found[1], ending) for width in (7, 8)]
    for letters, width in (*spellings, (bytes(letter - ord("a") for letter in ending), 6)):
        bits = bits.replace("".join(f"{letter:0{width}b}" for letter in reversed(letters)), " ")
    return hashlib.sha256(bits.encode()).digest()


def _ending(source: Source) -> bytes:
    return bytes(ord("a") + int(digit, 16) for digit in source.digest[:20])
