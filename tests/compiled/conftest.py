import contextlib
import importlib.metadata
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from kernelbite.core.errors import DeviceError
from kernelbite.devices.nvcc._finding import find_nvcc

COMMAND = [sys.executable, "-P", "-c", "from kernelbite.cli._main import main; main()"]


class Tree:
    """A user's project."""

    def __init__(self, root):
        self.root = root
        root.mkdir()
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
        self.environment.pop("KERNELBITE_DEVICE", None)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def take(self, name):
        shutil.copy(Path(__file__).with_name("programs") / name, self.root)

    def state(self):
        return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in self.root.rglob("*")}

    def start(self, *arguments, folder="."):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([*COMMAND, *arguments], cwd=self.root / folder, env=self.environment, **pipes)

    def run(self, *arguments, folder=".", device="cuda-sim"):
        process = self.start(arguments[0], "--device", device, *arguments[1:], folder=folder)
        output, _ = process.communicate()
        assert "Traceback (most recent call last)" not in output, output
        return process.returncode, output


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "a project")


@pytest.fixture
def until_ended():
    def wait(pid):
        """The processes that are waited for would sleep for ten minutes."""
        deadline = time.monotonic() + 300
        with contextlib.suppress(OSError):
            while "zombie" not in Path(f"/proc/{pid}/status").read_text():
                assert time.monotonic() < deadline
                time.sleep(0.01)

    return wait


@pytest.fixture
def nvcc(tree):
    """The extra's if that is installed, as on a machine with no toolkit."""
    if any(importlib.metadata.distributions(name="nvidia-cuda-nvcc")):
        tree.environment["KERNELBITE_NVCC"] = "extra"
        return
    try:
        find_nvcc()
    except DeviceError as error:
        pytest.skip(str(error))
