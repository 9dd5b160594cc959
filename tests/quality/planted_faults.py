"""Whether the tests can fail: how many faults in the code that decides a verdict they notice.

python -m tests.quality.planted_faults [NUMBER ...]

Each fault of `fault_table.py` is planted by itself in a copy of the package, and only the tests that it names are run.
"""

import argparse
import contextlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from . import harness
from .fault_table import FAULTS
from .harness import figure

ROOT = Path(__file__).parents[2]
PACKAGE = "pytest_maremark"


def copy_the_project(copy):
    for folder in (PACKAGE, "tests"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("conftest.py", "pyproject.toml"):
        shutil.copy(ROOT / file, copy)


def require_one_place_for_each_fault():
    for number, fault in FAULTS.items():
        places = (ROOT / PACKAGE / fault.path).read_text(encoding="utf-8").count(fault.old)
        if places != 1:
            sys.exit(f"the old text of fault {number} occurs {places} times in {fault.path}")


def run_tests(copy, tests):
    """Runs them up to the first failure. They, and the processes that they start, import the package from the copy."""
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-x", "-q", *(f"tests/{test}" for test in tests)],
        cwd=copy,
        env={**harness.ENVIRONMENT, "PYTEST_PLUGINS": harness.OURS, "PYTHONPATH": str(copy)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def require_a_pass_without_faults(copy, faults):
    tests = dict.fromkeys(test for fault in faults for test in fault.tests)
    run = run_tests(copy, tests)
    if run.returncode != pytest.ExitCode.OK:
        sys.exit(f"{run.stdout}\nthe tests do not pass without a fault")
    figure("without a fault", run.stdout.splitlines()[-1])


@contextlib.contextmanager
def planted(copy, fault):
    path = f"{PACKAGE}/{fault.path}"
    sound = (copy / path).read_text(encoding="utf-8")
    harness.write(copy, {path: sound.replace(fault.old, fault.new)})
    try:
        yield
    finally:
        harness.write(copy, {path: sound})


def failed_test(run):
    """Returns the test that failed, or None if all passed. An error, as at an import, says nothing about the tests."""
    if run.returncode == pytest.ExitCode.OK:
        return None
    failure = re.search(r"^FAILED tests/([^\s\[]+)", run.stdout, re.MULTILINE)
    if not failure:
        sys.exit(f"{run.stdout}\nthe fault keeps its tests from running")
    return failure[1]


def chosen_faults():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("numbers", nargs="*", type=int, metavar="NUMBER", help="plant only these faults")
    numbers = parser.parse_args().numbers or list(FAULTS)
    for number in numbers:
        if number not in FAULTS:
            parser.error(f"there is no fault {number}")
    return {number: FAULTS[number] for number in numbers}


def main():
    faults = chosen_faults()
    require_one_place_for_each_fault()
    caught = 0
    with harness.folder() as copy:
        copy_the_project(copy)
        require_a_pass_without_faults(copy, faults.values())
        for number, fault in faults.items():
            with planted(copy, fault):
                test = failed_test(run_tests(copy, fault.tests))
            figure(f"{number}. {fault.what}", f"caught by {test}" if test else "SURVIVED")
            if test:
                caught += 1
    figure("planted faults caught", f"{caught} of {len(faults)}", "all", caught == len(faults))


if __name__ == "__main__":
    main()
