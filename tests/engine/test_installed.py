import os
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
