"""What the project's own tools and a bystander's pytest see of the package."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from kernelbite.core import files as _files

ROOT = Path(__file__).parents[2]


def test_the_type_check_fails_on_a_planted_error(tmp_path):
    pytest.importorskip("mypy")
    planted = tmp_path / "planted.py"
    planted.write_text(Path(_files.__file__).read_text() + '\nsize: int = "large"\n')
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path, "--shadow-file", _files.__file__, planted]
    done = subprocess.run([*command, "-p", "kernelbite.core"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and "Found 1 error" in done.stdout and "[assignment]" in done.stdout, done.stdout


def test_every_source_folder_is_packaged():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    files = (file for top in setuptools["package-dir"].values() for file in (ROOT / top).rglob("*"))
    found = {file.parent for file in files if file.suffix in (".py", ".toml")}
    names = {".".join(("kernelbite", *folder.relative_to(ROOT).parts)) for folder in found}
    assert {name.replace("kernelbite.conformance.pytest_", "pytest_") for name in names} == set(setuptools["packages"])


def test_no_install_for_a_machine_without_a_gpu_puts_a_wheel_of_nvidias_where_cupy_looks():
    """CuPy takes the NVRTC in site-packages/nvidia/cu13 before any other, even if it was built for CUDA 12."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    optional = settings["project"]["optional-dependencies"]
    # The wheels of nvcc can only go there. They must not bring NVRTC.
    assert not [need for need in optional["nvcc"] if "nvrtc" in need or need.startswith("cuda-toolkit")]
    extras = [needs for name, needs in optional.items() if name not in ("cuda", "nvcc")]
    needed = [need for needs in (settings["project"]["dependencies"], *extras) for need in needs]
    assert not [need for need in needed if need.startswith(("nvidia-", "cuda-toolkit"))]
    assert any(need.startswith("nvidia-cuda-nvrtc") for need in settings["build-system"]["requires"])
