"""The toolkit that a `setup.py` finds through torch is the build's own, and is there when it is looked at."""

import sys
import types
from pathlib import Path

import pytest

from kernelbite.devices.nvcc import toolkit, torch_extensions

OF_TORCH = ("CUDA_HOME", "load", "load_inline", "include_paths", "library_paths", "_prepare_ldflags")


@pytest.fixture(autouse=True)
def any_nvcc(monkeypatch):
    monkeypatch.setattr(toolkit, "find_nvcc", lambda: Path(__file__))


def test_each_name_of_one_python_has_the_same_toolkit(monkeypatch, tmp_path):
    home = toolkit.toolkit_for("cuda-sim").home
    (tmp_path / "python3").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python3"))
    assert toolkit.toolkit_for("cuda-sim").home == home
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert toolkit.toolkit_for("cuda-sim").home != home


def test_it_is_made_when_a_project_reads_cuda_home(monkeypatch):
    made, module = [], types.ModuleType("cpp_extension")
    monkeypatch.setattr(toolkit.Toolkit, "make", lambda self: made.append(str(self.home)) or self)
    vars(module).update(dict.fromkeys(OF_TORCH, print))
    torch_extensions._install(module, "cuda-sim")
    assert not made
    assert [module.CUDA_HOME] == made == [vars(module)["CUDA_HOME"]]
    module.CUDA_HOME = "/theirs"
    assert module.CUDA_HOME == vars(module)["CUDA_HOME"] == "/theirs"
