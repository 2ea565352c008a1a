"""A project packed for another machine. Each file keeps its whole path, so links hold that lead out of the project."""

import io
import os
import stat
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path

from kernelbite.core.cache import is_cached_file
from kernelbite.core.errors import InputError
from kernelbite.core.words import some
from kernelbite.mutants.engine.installed import is_environment

LARGEST_BYTES = 256 << 20
TOOLS = (".git", "__pycache__", ".hypothesis", ".kernelbite", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox")
_IGNORED, _HIDDEN = "ignored by git", "hidden, and in no git repository"


class Copy:
    """What is sent of the project in `root`, and what is not."""

    def __init__(self, root: Path) -> None:
        self._root = root = root.resolve()
        self._sizes: dict[Path, int] = {}
        self._room = LARGEST_BYTES
        self._left_out: dict[Path, str] = {}
        self._links: list[Path] = []
        self._kept_links: set[Path] = set()
        """Those whose targets are not sent. They lead to the same place on a worker, which may share that disk."""
        if not self._take(root):
            raise InputError(
                f"{root} holds more than the {LARGEST_BYTES >> 20} MiB that are sent to the workers; "
                "let git ignore what the tests do not read"
            )
        for link in self._links:  # it grows meanwhile
            self._follow(link)

    def holds(self, path: Path) -> bool:
        return _target(path) in self._sizes

    @property
    def notes(self) -> list[str]:
        """What the workers lack, a line for each reason."""
        names: dict[str, list[str]] = {}
        for path, reason in self._left_out.items():
            names.setdefault(reason, []).append(os.path.relpath(path, self._root))
        return [f"not sent to the workers ({reason}): {some(each, 10)}" for reason, each in sorted(names.items())]

    def pack(self) -> bytes:
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w:gz", compresslevel=1) as archive:
            for path in sorted(self._sizes):
                try:
                    archive.add(path, recursive=False, filter=self._for_a_worker)
                except OSError as error:
                    raise InputError(f"cannot send {path} to the workers: {error.strerror or error}") from None
        return content.getvalue()

    def _for_a_worker(self, entry: tarfile.TarInfo) -> tarfile.TarInfo:
        if entry.issym():
            link = Path("/", entry.name)
            target = _target(link)
            entry.linkname = str(target) if link in self._kept_links else os.path.relpath(target, link.parent)
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    def _follow(self, link: Path) -> None:
        target = _target(link)
        if not os.path.lexists(target) or (target in self._sizes and target not in self._left_out):
            return
        if self._root.is_relative_to(target):
            self._left_out[link] = "it leads above the project, and only the project is there"
        elif reason := _obstacle(target) or ("" if self._take(target) else "what it leads to is too large"):
            self._left_out[link] = reason
            self._kept_links.add(link)

    def _take(self, top: Path) -> bool:
        """All of it, or nothing if there is no room."""
        sizes, reasons, room = {}, {}, self._room
        for path, size, reason in self._walk(top, None):
            reasons[path] = reason
            if size is not None:
                sizes[path] = size
                room -= size + tarfile.BLOCKSIZE
            if room < 0:
                return False
        self._room = room
        self._sizes |= sizes
        self._left_out = {path: reason for path, reason in (self._left_out | reasons).items() if reason}
        self._links += filter(Path.is_symlink, sizes)
        return True

    def _walk(self, path: Path, ignored: set[Path] | None) -> Iterator[tuple[Path, int | None, str]]:
        """Each path, its size if it is sent, and why it, or what it holds, is not."""
        if path in self._sizes and path not in self._left_out:
            return
        if reason := _obstacle(path):
            yield path, None, reason
        elif not _is_folder(path):
            yield path, path.lstat().st_size, ""
        else:
            yield path, 0, ""
            if ignored is None or (path / ".git").exists():
                ignored = _ignored_in(path)
            for inner in sorted(path.iterdir()):
                if _belongs_to_a_tool(inner):
                    continue
                if inner in ignored or (path in ignored and inner.name.startswith(".")):
                    # The folder itself is made, since a test may write there.
                    yield inner, 0 if _is_folder(inner) else None, _HIDDEN if path in ignored else _IGNORED
                else:
                    yield from self._walk(inner, {inner} if path in ignored else ignored)


def unpack(archive: bytes, folder: Path) -> None:
    """The file that was /a/b becomes `folder`/a/b."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extraction_filter = lambda entry, _: entry  # whoever sends it sends the code that is run, too
        files.extractall(folder)


def _ignored_in(folder: Path) -> set[Path]:
    """What git ignores there, up to the repositories inside. Where git has no say, that is the folder itself."""
    command = ["git", "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"]
    try:
        listed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return {folder}
    return {folder / os.fsdecode(name) for name in listed.split(b"\0") if name}


def _obstacle(path: Path) -> str:
    if path.is_symlink():
        return ""
    if not (path.is_dir() or path.is_file()):
        return "not a file or a folder"
    return "" if os.access(path, os.R_OK | (os.X_OK if path.is_dir() else 0)) else "it cannot be read"


def _belongs_to_a_tool(path: Path) -> bool:
    return path.name in TOOLS or is_environment(path) or is_cached_file(path)


def _is_folder(path: Path) -> bool:
    return stat.S_ISDIR(path.lstat().st_mode)


def _target(path: Path) -> Path:
    """`Path.resolve` raises on a link that leads to itself."""
    return Path(os.path.realpath(path))
