"""The manual's commands and snippets run, its links lead somewhere, and its CI examples work."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))
BLOCK = re.compile(r"(?:<!-- (.*) -->\n)?```(sh|python)\n((?s:.*?))```")


def blocks(page):
    return [block for block in BLOCK.findall(page.read_text("utf-8")) if not block[0].startswith("not run: ")]


def run(command, folder, **more):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment |= {"PATH": path, "KERNELBITE_DEVICE": "opencl", **more}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_the_first_command_is_green_and_prints_what_the_readme_shows(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    ((_, _, command),) = blocks(README)
    status, output = run(["bash", "-ec", command], tmp_path)
    assert status == 0, output
    shown = "\n".join(re.findall(r"^    (.*)", README.read_text("utf-8"), re.MULTILINE))
    assert re.findall(r"^(SURVIVED|KILLED)", shown, re.MULTILINE) == ["SURVIVED", "KILLED"]
    printed = iter(output.splitlines())
    assert [line for line in shown.splitlines() if line != "..." and line not in printed] == [], output


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_blocks_of_a_page_run_in_order(page, tmp_path):
    """A `cd` holds for later blocks, and a snippet follows on from the earlier ones."""
    if page.name == "triton.md" and not all(map(importlib.util.find_spec, ("torch", "triton"))):
        pytest.skip("its blocks need torch and Triton: tox -e tests")
    if page.name == "extensions.md" and not importlib.util.find_spec("torch"):
        pytest.skip("its blocks need torch: pip install torch")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    folder, script, unrun = tmp_path, "", 0
    for note, language, code in blocks(page):
        if language == "python":
            if "import torch" in code and run([sys.executable, "-c", "import torch"], folder)[0]:
                unrun += 1
                continue
            script += code
            calls = "[test() for name, test in list(globals().items()) if name.startswith('test_')]"
            status, output = run([sys.executable, "-c", script + calls], folder)
        else:
            status, output = run(["bash", "-ec", code], folder)
            folder = folder.joinpath(*re.findall(r"^cd (\S+)", code, re.MULTILINE))
        assert status == (int(note.removeprefix("exits ")) if note else 0), f"{code}\n{output}"
        assert "Traceback" not in output
    if unrun:
        pytest.skip(f"{unrun} of its blocks need torch: pip install torch")


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


def test_the_paths_that_the_pages_for_developers_name_exist():
    text = "".join(page.read_text("utf-8") for page in (ROOT / "docs" / "developing").glob("*.md"))
    paths = set(re.findall(r"`((?!build/)\w+/[\w/.]+)`", text))
    assert len(paths) > 50 and [path for path in paths if not (ROOT / path).exists()] == []


def test_the_commands_of_the_workflow_and_the_hook_judge_a_change(tmp_path):
    project = shutil.copytree(ROOT / "examples" / "opencl", tmp_path / "project")
    setup = "git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm first"
    assert run(["bash", "-ec", f"{setup} && git update-ref refs/remotes/origin/main HEAD"], project)[0] == 0
    kernel = project / "smooth.cl"
    kernel.write_text(kernel.read_text().replace("gaps++;", "gaps++;\n            if (gaps > 1000) gaps = 1000;"))

    workflow = (ROOT / "examples" / "ci" / "github-workflow.yml").read_text()
    gate, merge = re.findall(r"run: (kernelbite .*)", workflow)
    for shard in re.search(r"shard: \[(.*)\]", workflow)[1].split(", "):
        status, output = run(
            ["bash", "-c", gate.replace("${{ matrix.shard }}", shard)], project, GITHUB_BASE_REF="main"
        )
        assert status == 0, output
    hook = re.search(r"entry: (.*)", (ROOT / "examples" / "ci" / "pre-commit-config.yaml").read_text())[1]
    for command in (merge, hook):
        status, output = run(["bash", "-c", command], project)
        assert status == 1 and "gaps > 1000" in output, output
