"""A stopped run leaves nothing behind, and results are reused only while they hold."""

import os
import signal
import time
from pathlib import Path

import pytest

# Each run of the test leaves its worker's pid. While the file `stall` exists, the eighth run never ends.
COUNTED = """
import os, time
import numpy as np
from host import build, run

kernel = build().triple

def test_exact():
    log = os.open({log!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(log, b"%9d\\n" % os.getpid())
    if os.fstat(log).st_size >= 80 and os.path.exists({stall!r}):
        time.sleep(600)
    os.close(log)
    assert run(kernel, np.arange(1.0, 6.0), threads=8).tolist() == [3, 6, 9, 12, 15]
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def sources(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_a_stopped_run_leaves_nothing_and_the_next_resumes(project, how):
    log, stall, temporary = (project.scratch / name for name in ("runs", "stall", "tmp"))
    temporary.mkdir()
    project.environment["TMPDIR"] = str(temporary)
    project.write("test_it.py", COUNTED.format(log=str(log), stall=str(stall)))
    before = sources(project)
    stall.touch()
    process = project.start("mutate", "--jobs", 1)
    wait_for(lambda: log.exists() and log.stat().st_size >= 80)
    os.kill(process.pid, how)
    output, _ = process.communicate()
    assert process.returncode != 0 and "Traceback" not in output
    wait_for(lambda: not any(alive(int(pid)) for pid in log.read_text().split()))
    assert sources(project) == before
    assert list(temporary.iterdir()) == []

    stall.unlink()
    log.unlink()
    resumed = project.run("mutate")
    resumed_runs = len(log.read_text().split())
    log.unlink()
    whole = project.run("mutate", "--no-cache")
    assert resumed.verdicts() == whole.verdicts()
    assert resumed_runs < len(log.read_text().split())


def test_a_verdict_is_not_reused_after_a_change_to_a_test_its_data_or_a_header(project):
    test = """
        from pathlib import Path
        import numpy as np
        from host import build, run

        def test_it():
            allowed = float(Path("allowed.txt").read_text()) * {}
            assert abs(run(build(["-I", "."]).triple, np.ones(1))[0] - 3) <= allowed
        """
    project.write("test_it.py", test.format(1))
    project.write("allowed.txt", "0")
    project.write("last.h", "#define LAST\n")
    project.write(
        "kernel.cl", '#include "last.h"\n' + (project.root / "kernel.cl").read_text().replace("3.0;", "3.0; LAST")
    )

    def epsilon():
        run = project.run("mutate", "--operator", "epsilon")
        (verdict,) = [
            mutant["verdict"]
            for mutant in run.mutants
            if "x[i] * 3.0" in mutant["line"] and "x[i]" in mutant["replacement"]
        ]
        return verdict, "reused" in run.output

    assert epsilon() == ("killed", False)
    assert epsilon() == ("killed", True)
    project.write("allowed.txt", "1e-9")
    assert epsilon() == ("survived", False)
    project.write("test_it.py", test.format(0))
    assert epsilon() == ("killed", False)
    project.write("last.h", "#define LAST out[i] = floor(out[i]);\n")
    assert epsilon() == ("survived", False)


@pytest.mark.parametrize("damaged", ["pocl/**/*.so", "**/*"])
def test_a_damaged_cache_changes_no_verdict(project, damaged):
    project.environment["KERNELBITE_CACHE"] = str(project.scratch / "cache")
    project.environment.pop("POCL_CACHE_DIR", None)
    operators = ("--operator", "fast-math", "--operator", "arithmetic", "--no-cache")
    before = project.run("mutate", *operators).verdicts()
    files = [file for file in (project.scratch / "cache").glob(damaged) if file.is_file()]
    for file in files:
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 3])
    assert project.run("mutate", *operators).verdicts() == before
    assert len(files) > 2 and set(before.values()) == {"killed", "survived"}


def test_a_disk_that_fills_up_stops_the_run_and_leaves_no_verdict(project):
    project.write(
        "site/sitecustomize.py",
        """
        import os, shutil
        measure = shutil.disk_usage
        shutil.disk_usage = lambda path: measure(path)._replace(free=0) if os.path.exists("full") else measure(path)
        """,
    )
    paths = [str(project.root / "site"), *filter(None, [project.environment.get("PYTHONPATH")])]
    project.environment["PYTHONPATH"] = os.pathsep.join(paths)
    project.write("conftest.py", "open('full', 'w').close()")
    run = project.run("mutate", "--operator", "arithmetic")
    assert (run.status, run.report) == (3, None) and "is full" in run.output, run.output
