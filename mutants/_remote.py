"""A run on a Dask cluster: each worker gets the project's files and one shard, and the reports are merged."""

import dataclasses
import io
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console

from kernelbite.core._cluster import on_cluster
from kernelbite.core.errors import InputError, KernelbiteError
from kernelbite.gpu_impl._devices.choice import VARIABLE, get_device
from kernelbite.mutants import _engine
from kernelbite.mutants._changes import tracked_files
from kernelbite.mutants._merge import merge
from kernelbite.mutants._model import Report
from kernelbite.mutants._reports.progress import Progress, progress
from kernelbite.mutants._settings import Options, find_project

_LARGEST_BYTES = 256 << 20
_PROJECT, _SERIES, _QUESTION, _ANSWER = "project", "series.npz", "options", "report"


def run(options: Options, address: str, bar: Progress) -> Report:
    began = time.monotonic()
    sent, here = _relative(options)
    archive = _pack(options)
    shards: list[tuple[str, Report]] = []

    def plan(workers: int) -> list[tuple[bytes, str, bytes]]:
        bar.phase("Running a shard on each worker", workers)
        each = (dataclasses.replace(sent, shard=(number, workers)) for number in range(1, workers + 1))
        return [(archive, here, pickle.dumps(shard)) for shard in each]

    for index, answer in on_cluster(address, _run_shard, plan):
        if isinstance(found := pickle.loads(answer), KernelbiteError):
            raise found
        shards.append((f"the shard {index + 1} on {found.device}", found))
        bar.advance()
    report = merge(shards)
    for outcome in report.outcomes:
        outcome.replay = options.replay(outcome.mutant.id)
    report.seconds = time.monotonic() - began
    return report


def _relative(options: Options) -> tuple[Options, str]:
    """The options with paths that hold in a copy of the project, and the folder in it from which they count."""
    project = options.project
    root, here = project.root.resolve(), Path.cwd()
    if project.ours:
        if project.given:
            raise InputError("on a cluster, pick from kernelbite's own suite with -k, not with paths")
        return options, "."
    start = here if here.is_relative_to(root) else root

    def moved(names: tuple[str, ...]) -> tuple[str, ...]:
        parts = [name.partition("::") for name in names]
        inside = [Path(file).exists() and Path(file).resolve().is_relative_to(root) for file, _, _ in parts]
        return tuple(
            (os.path.relpath(Path(file).resolve(), start) if ours else file) + colons + test
            for ours, (file, colons, test) in zip(inside, parts, strict=True)
        )

    project = dataclasses.replace(project, given=moved(project.given))
    sent = dataclasses.replace(options, project=project, include=moved(options.include), exclude=moved(options.exclude))
    return sent, str(start.relative_to(root))


def _pack(options: Options) -> bytes:
    root = options.project.root
    names = [] if options.project.ours else tracked_files(root) or list(_walk(root))
    files = {f"{_PROJECT}/{name}": root / name for name in names if (root / name).is_file()}
    if (size := sum(path.stat().st_size for path in files.values())) > _LARGEST_BYTES:
        raise InputError(
            f"{root} holds {size >> 20:,} MiB, and at most {_LARGEST_BYTES >> 20} are sent to the workers; "
            "let git ignore what the tests do not read"
        )
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, path in (files | ({_SERIES: options.series} if options.series else {})).items():
            archive.write(path, name)
    return content.getvalue()


def _walk(root: Path) -> Iterator[str]:
    for folder, inner, files in os.walk(root):
        inner[:] = [
            name
            for name in inner
            if not (name.startswith(".") or name == "__pycache__" or Path(folder, name, "pyvenv.cfg").exists())
        ]
        yield from (os.path.relpath(Path(folder, name), root) for name in files if not name.startswith("."))


def _run_shard(archive: bytes, here: str, options: bytes) -> bytes:
    """On a worker. The run needs a working folder of its own, and so a process."""
    import distributed

    with tempfile.TemporaryDirectory(prefix="kernelbite-shard-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            files.extractall(folder)
        root = folder / _PROJECT
        (root / here).mkdir(parents=True, exist_ok=True)
        (folder / _QUESTION).write_bytes(options)
        # The project's own package may be installed where the command was typed, and is not on a worker.
        paths = [str(root / "src"), str(root), *filter(None, [os.environ.get("PYTHONPATH")])]
        threads = distributed.get_worker().state.nthreads
        command = [sys.executable, "-P", "-m", __name__, str(folder), str(threads)]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
        with subprocess.Popen(command, cwd=root / here, env=environment, stdin=subprocess.PIPE) as process:
            status = process.wait()
        if status:
            return pickle.dumps(KernelbiteError(f"a shard's process ended with status {status}; see the worker's log"))
        return (folder / _ANSWER).read_bytes()


def _end_with_worker() -> None:
    """The pipe closes however the worker ends. The engine's own workers then end in the same way."""
    os.read(0, 1)
    os._exit(1)


def _main(folder: Path, threads: int) -> None:
    threading.Thread(target=_end_with_worker, daemon=True).start()
    sent: Options = pickle.loads((folder / _QUESTION).read_bytes())
    answer: Report | KernelbiteError
    try:
        os.environ[VARIABLE] = get_device(sent.device or None).spec
        options = dataclasses.replace(
            sent,
            project=find_project(sent.project.given, sent.extra),
            device=os.environ[VARIABLE],
            series=sent.series and folder / _SERIES,
            jobs=sent.jobs or min(threads, sent.workers),
        )
        with progress(Console(stderr=True, force_interactive=False)) as bar:
            answer = _engine.run(options, bar)
    except KernelbiteError as error:
        answer = error
    (folder / _ANSWER).write_bytes(pickle.dumps(answer))


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
