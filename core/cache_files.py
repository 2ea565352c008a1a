"""Telling the cache's files from the user's, since its folder may hold both. A name is a path within that folder."""

import hashlib
import re
from pathlib import Path

RECORDS = ".kernelbite"
"""A folder with an empty file for each section in use, and what keeps the cache's size."""
DEEP_SECTIONS = ("pocl", "linker", "hypothesis")
POCL_PROGRAM = re.compile(r"[A-P]{2}/[A-P]{37,38}")

_CHECKSUM_BYTES = 32
_ENTRY = re.compile(r"[^/]+/[0-9a-f]{64}")
_OTHERS = re.compile(
    rf"""
      {re.escape(RECORDS)}/[^/]+
    | verdicts/[0-9a-f]{{20}}
    | (builds|toolkits)/([0-9a-f]{{20}}|\.[0-9a-f]{{20}}\.lock)  # each goes whole, and its files are a project's
    | [^/]+/\.([0-9a-f]{{64}}|[0-9a-f]{{20}})\.\d+\.[0-9a-f]{{8}}  # a draft
    | cuda-sim/\.\d+-\w{{8}}\.so
    | linker/[0-9a-f]+/(ld|\.ld\.\d+\.[0-9a-f]{{8}})
    | pocl/({POCL_PROGRAM.pattern}|_UNCACHED_\w{{6}}|tempfile_\w{{6}}(\.(cl|bc|so|o|spv))*)(/.+)?
    | hypothesis/(constants|examples/[0-9a-f]{{16}})/[0-9a-f]{{16}}
    | hypothesis/(unicode_data/[\d.]+/[\w-]+\.json\.gz|tmp/tmp\w{{8}})
    """,
    re.VERBOSE,
)


def sealed(content: bytes) -> bytes:
    """As an entry is stored: after its checksum."""
    return hashlib.sha256(content).digest() + content


def unsealed(stored: bytes) -> bytes | None:
    """None if it is damaged, or no entry."""
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def is_entry(name: str) -> bool:
    return bool(_ENTRY.fullmatch(name))


def looks_ours(name: str) -> bool:
    return is_entry(name) or bool(_OTHERS.fullmatch(name))


def is_ours(name: str, path: Path) -> bool:
    """Users name files by their SHA-256 too, so an entry must also have its checksum."""
    try:
        return unsealed(path.read_bytes()) is not None if is_entry(name) else looks_ours(name)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
