"""One source's kernels, compiled by the real nvcc as a library would have it done at run time."""

import functools
import json
import subprocess
import tempfile
from pathlib import Path

from kernelbite.core import cache
from kernelbite.devices.cuda import includes, nvrtc
from kernelbite.devices.device import compile_error
from kernelbite.devices.nvcc._finding import find_nvcc, installation
from kernelbite.devices.source import Source


@functools.cache
def usable_nvcc() -> Path:
    """Raises `DeviceError` if there is none."""
    return installation(find_nvcc()).nvcc


def compile_ptx(source: Source, architecture: str) -> nvrtc.Cubin:
    """With the assembler's report and no machine code, from the disk cache if it is there."""
    nvcc, included = usable_nvcc(), includes.fingerprint(source)

    def make() -> bytes:
        with tempfile.TemporaryDirectory(prefix="kernelbite-") as name:
            folder = Path(name).resolve()
            (folder / nvrtc.FILE).write_text(source.text)
            command = [str(nvcc), f"-arch={architecture}", "-cubin", "--keep", "-Xptxas=-v", *source.options]
            done = subprocess.run([*command, nvrtc.FILE], cwd=folder, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise compile_error("nvcc", done.stderr)
            ptx = next(folder.glob("*.ptx")).read_text().replace(f"{folder}/", "")
        return json.dumps([done.stderr, ptx]).encode()

    key = f"{nvcc} {nvcc.stat().st_mtime_ns} {architecture}\n{source.digest}\n{included}"
    return nvrtc.Cubin(b"", {}, *json.loads(cache.cached("cuda", key, make) if included else make()))
