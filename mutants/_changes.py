"""What git says has changed since a commit."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from kernelbite.core.errors import InputError

_REMOVED_TEST = re.compile(r"^-\s*((async\s+)?def\s+test|(class\s+)?Test\w*\s*[(:=])", re.MULTILINE)


@dataclass(frozen=True)
class Changes:
    ref: str
    files: frozenset[str]
    """Relative to the project's root. Uncommitted and untracked files count."""
    removes_tests: bool
    """A test was deleted or renamed, so no run can show what it used to reach."""


def changes_since(ref: str, root: Path) -> Changes:
    """From the last commit that `ref` and HEAD share, as a pull request's diff is."""
    if ref.startswith("-"):
        raise InputError(f"--since takes a commit, a branch or a tag, not {ref!r}")
    top = Path(_git(root, f"--since needs a git repository, and {root} is in none", "rev-parse", "--show-toplevel"))
    unknown = f"git finds no commit that {ref!r} and HEAD share; a shallow clone must fetch more history"
    base = _git(top, unknown, "merge-base", ref, "HEAD")
    names = _git(top, unknown, "diff", "--name-only", "--no-renames", "-z", base).split("\0")
    names += _git(top, unknown, "ls-files", "--others", "--exclude-standard", "-z").split("\0")
    patch = _git(top, unknown, "diff", "--no-renames", "--no-color", "--no-ext-diff", "-U0", base, "--", "*.py")
    files = frozenset(os.path.relpath(top / name, root.resolve()) for name in names if name)
    return Changes(ref, files, bool(_REMOVED_TEST.search(patch)))


def tracked_files(root: Path) -> list[str] | None:
    """Those under `root` that git tracks or would. None if it is in no repository."""
    try:
        listed = _git(root, "", "ls-files", "--cached", "--others", "--exclude-standard", "-z")
    except InputError:
        return None
    return [name for name in listed.split("\0") if name] or None


def _git(folder: Path, failure: str, *arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError:
        raise InputError("--since needs git, which is not on the PATH") from None
    if done.returncode:
        said = os.fsdecode(done.stderr).strip().splitlines()
        raise InputError(failure + (f" ({said[0]})" if said else ""))
    return os.fsdecode(done.stdout).removesuffix("\n")
