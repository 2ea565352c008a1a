"""The tests that a command stands for, with the real ctest and GoogleTest."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from kernelbite.core.errors import InputError
from kernelbite.mutants.runners import commands

CASES = """
#include <gtest/gtest.h>
TEST(Sums, Right) {}
TEST(Sums, Wrong) { FAIL(); }
TEST(Sums, Later) { GTEST_SKIP(); }
TEST(Sums, DISABLED_Off) {}
struct Sizes : testing::TestWithParam<int> {};
TEST_P(Sizes, Even) { ASSERT_FALSE(GetParam() % 2); }
INSTANTIATE_TEST_SUITE_P(Few, Sizes, testing::Values(2, 3));
"""
CTEST = """
add_test([=[a+b]=] sh -c "test $MODE = quick")
set_tests_properties([=[a+b]=] PROPERTIES ENVIRONMENT MODE=quick)
add_test(aab false)
add_test(inverted false)
set_tests_properties(inverted PROPERTIES WILL_FAIL TRUE)
add_test(printed echo Mismatch)
set_tests_properties(printed PROPERTIES FAIL_REGULAR_EXPRESSION Mismatch)
add_test(skipped sh -c "exit 77")
set_tests_properties(skipped PROPERTIES SKIP_RETURN_CODE 77)
add_test(endless sh -c "echo Timing now && sleep 600")
add_test(mentions sh -c "exit 1 # Timing")
add_test(second test -e made)
set_tests_properties(second PROPERTIES DEPENDS first)
add_test(first touch made)
add_test(setup echo Timing)
set_tests_properties(setup PROPERTIES FIXTURES_SETUP data)
add_test(needs sh -c "sleep 0.2; exit 1")
set_tests_properties(needs PROPERTIES FIXTURES_REQUIRED data)
add_test(cleanup true)
set_tests_properties(cleanup PROPERTIES FIXTURES_CLEANUP data)
add_test(off false)
set_tests_properties(off PROPERTIES DISABLED TRUE)
add_test(quotes echo ***Skipped)
"""


@pytest.fixture(autouse=True)
def here(tree, monkeypatch):
    if not shutil.which("ctest"):
        pytest.skip("it needs CMake")
    monkeypatch.chdir(tree.root)


def verdicts(command, until=""):
    outcomes = {
        one.id: commands.run(one, {**os.environ, "KERNELBITE_UNTIL": until}) for one in commands.tests_of([command])
    }
    return {id: "failed" if one.status else "skipped" if one.skipped else "passed" for id, one in outcomes.items()}


def test_each_test_of_ctest_is_one_with_its_properties(tree):
    tree.write("build/CTestTestfile.cmake", CTEST)
    assert verdicts("ctest --test-dir build", until="Timing") == {
        **dict.fromkeys(("a+b", "inverted", "endless", "first", "second", "quotes"), "passed"),
        **dict.fromkeys(("aab", "printed", "mentions", "needs"), "failed"),
        **dict.fromkeys(("skipped", "off"), "skipped"),
    }
    assert verdicts("ctest --test-dir build -R ^a") == {"a+b": "passed", "aab": "failed"}
    with pytest.raises(InputError, match="finds no test"):
        commands.tests_of(["ctest --test-dir ."])


def test_each_case_of_a_googletest_program_is_one(tree):
    if not Path("/usr/include/gtest").is_dir():
        pytest.skip("it needs GoogleTest: apt install libgtest-dev")
    tree.write("cases.cpp", CASES)
    subprocess.run(["g++", "cases.cpp", "-o", "cases", "-lgtest_main", "-lgtest"], check=True)
    expected = {"Sums.Right": "passed", "Sums.Wrong": "failed", "Sums.Later": "skipped"}
    expected |= {"Few/Sizes.Even/0": "passed", "Few/Sizes.Even/1": "failed"}
    assert verdicts("./cases") == {f"./cases::{name}": verdict for name, verdict in expected.items()}
    assert list(verdicts("./cases --gtest_filter=*Even*").values()) == ["passed", "failed"]
    tree.write("CTestTestfile.cmake", f'add_test(all "{tree.root}/cases")')
    assert verdicts("ctest") == {f"all::{name}": verdict for name, verdict in expected.items()}


def test_a_command_that_is_ended_at_a_line_leaves_no_process(until_ended):
    (test,) = commands.tests_of(["sleep 600 & echo $! > pid; echo checked; wait; exit 1"])
    assert commands.run(test, {**os.environ, "KERNELBITE_UNTIL": "^checked$"}).status == 0
    until_ended(int(Path("pid").read_text()))
