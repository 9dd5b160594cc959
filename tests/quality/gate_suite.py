"""The repository that the gate is measured on, with its harmless patches and planted slowdowns."""

import random
import re
from pathlib import Path

from .harness import with_neutral_edit

WORKLOADS = Path(__file__).with_name("workloads.py").read_text(encoding="utf-8")
NAMES = re.findall(r"^def ([a-z]\w+)\(\):", WORKLOADS, re.MULTILINE)

# Written for pytest-benchmark, so that both tools run the very same tests.
_TESTS = """
import pytest

import workloads


@pytest.mark.parametrize("copy", range({copies}))
@pytest.mark.parametrize("name", {names})
def test_work(benchmark, name, copy):
    benchmark(getattr(workloads, name))
"""


def files(copies=1):
    return {
        "pytest.ini": "[pytest]\npythonpath = .\n",
        "workloads.py": WORKLOADS,
        "test_work.py": _TESTS.format(copies=copies, names=NAMES),
    }


def name_in(test_id):
    return re.search(r"\[(\w+)-", test_id)[1]


def patched(number, planted=None):
    """A different harmless edit for each number; `planted` gives extra percentages of work by name."""
    rng = random.Random(number)
    edits = [
        lambda: "# a remark\n" * rng.randrange(1, 40),
        lambda: "".join(f"def unused_{n}(x):\n    return x * {n}, 'text {n}'\n" for n in range(rng.randrange(1, 30))),
        lambda: f"UNUSED = [str(n) * {rng.randrange(1, 9)} for n in range({rng.randrange(1, 5000)})]\n",
        lambda: f"UNUSED = [{{n: (n, n / 3)}} for n in range({rng.randrange(1, 3000)})]\n",
        lambda: f"UNUSED = bytearray({rng.randrange(100, 300_000)})\n",
    ]
    edit = edits[number % len(edits)]()
    edited = with_neutral_edit(WORKLOADS, NAMES[number % len(NAMES)])
    return {"workloads.py": edited.replace("PLANTED = {}\n", f"{edit}PLANTED = {planted or {}}\n")}
