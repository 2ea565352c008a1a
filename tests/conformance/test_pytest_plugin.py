"""The plugin is in every test run of whoever installs us."""

import numpy as np
import pytest

pytest_plugins = ["pytester"]


def test_an_unrelated_run_imports_nothing_heavy_and_hears_nothing(pytester, monkeypatch):
    monkeypatch.delenv("KERNELBITE_GATE", raising=False)
    pytester.makepyfile(core="size = 1")
    pytester.makepyfile(
        """
        import sys
        import core
        def test_light(pytestconfig):
            assert "@pytest_ar" not in vars(core), "pytest took it for one of ours, and rewrote it"
            assert pytestconfig.pluginmanager.has_plugin("kernelbite")
            assert not {"numpy", "mpmath", "hypothesis", "pyopencl"} & set(sys.modules)
        """
    )
    result = pytester.runpytest_subprocess("-W", "error", "-q")
    result.assert_outcomes(passed=1, warnings=0)
    assert "kernelbite" not in result.stdout.str() + result.stderr.str()


def test_the_gate_makes_hypothesis_repeat_itself(pytester, monkeypatch):
    monkeypatch.setenv("KERNELBITE_GATE", "1")
    pytester.makeconftest(
        """
        from hypothesis import settings
        settings.register_profile("mine", max_examples=7, derandomize=False)
        settings.load_profile("mine")
        """
    )
    pytester.makepyfile(
        """
        from hypothesis import settings
        def test_profile():
            assert (settings().derandomize, settings().database, settings().max_examples) == (True, None, 7)
        """
    )
    pytester.runpytest_subprocess("-W", "error").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("mark", "words"),
    [
        ("bites", "names no operator"),
        ("bites(kernel='a')", "names no operator"),
        ("bites(['fmad'])", "each operator as a string"),
        ("bites('fmad', kernels='a')", "takes no kernels="),
        ("bites('fmad', kernel=['a'])", "one kernel's name"),
    ],
)
def test_a_malformed_mark_is_a_usage_error(pytester, mark, words):
    pytester.makepyfile(test_marked=f"import pytest\n@pytest.mark.{mark}\ndef test_it(): pass")
    result = pytester.runpytest("-k", "nothing")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"*test_marked.py::test_it: the bites mark*{words}*"])


def test_the_marks_are_registered(pytester):
    pytester.makepyfile("import pytest\n@pytest.mark.explores\n@pytest.mark.bites('my-bug')\ndef test_it(): pass")
    pytester.runpytest("--strict-markers").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("close\n1\n"), "not an .npz file"),
        (lambda path: np.savez(path), "no series"),
        (lambda path: np.savez(path, close=np.ones((2, 2))), "close is not a one-dimensional float64"),
        (lambda path: np.savez(path, close=np.arange(3)), "close is not a one-dimensional float64"),
        (lambda path: np.savez(path, close=np.array([None])), "pickle"),
        (lambda path: np.savez(path, close=np.array([np.nan])), "no finite value"),
    ],
)
def test_an_unusable_series_file_is_a_usage_error(pytester, write, words):
    write(pytester.path / "series.npz")
    result = pytester.runpytest("--kernelbite-series=series.npz")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert words in result.stderr.str()
