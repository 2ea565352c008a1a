import os
import subprocess
import sys
import venv
from pathlib import Path

from kernelbite.mutants.engine import installed


def test_paths_are_resolved_and_placed_as_pathlib_does(tmp_path, monkeypatch):
    packages, project = tmp_path.resolve() / "packages", tmp_path.resolve() / "packages-of-mine"
    for folder in (packages / "plain", project):
        folder.mkdir(parents=True)
        (folder / "a.py").touch()
    (packages / "editable").symlink_to(project)
    (packages / "plain" / "link.py").symlink_to(project / "a.py")
    monkeypatch.setattr(installed, "_FOLDERS", (f"{packages}{os.sep}",))
    for name in ("plain/a.py", "plain/link.py", "plain/missing", "editable", "editable/a.py", "editable/..", "plain/"):
        real = Path(packages, name).resolve()
        assert installed.real_path(f"{packages}/{name}") == str(real)
        assert installed.is_installed(real) == real.is_relative_to(packages)


def test_the_packages_of_an_environment_below_this_one_are_installed(tmp_path):
    """Taken for the project's own, NumPy and the like would be searched for leftovers after every test."""
    venv.create(tmp_path / "below")
    names = "below/lib/python3.11/site-packages", "below/src", "build/lib/python3.11/site-packages", "site-packages"
    folders = [tmp_path.resolve() / name for name in names]
    code = f"import sys, {installed.__name__} as it; print(*map(it.is_installed, sys.argv[1:]))"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    words = [sys.executable, "-c", code, *(folder / "library.py" for folder in folders)]
    assert subprocess.check_output(words, env=environment, text=True).split() == ["True", "False", "False", "False"]
