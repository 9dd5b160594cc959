"""What the plugin costs: at pytest's start, for each seed, and under -n2.

python -m tests.quality.overhead [start] [seed] [parallel]
"""

import os
import statistics
import subprocess
import sys

from . import harness
from .harness import figure

PROPERTIES = """
import json, pytest
from hypothesis import given, settings, strategies as st
{decorators}
@settings(database=None, deadline=None)
@given(st.lists(st.integers() | st.text()))
def test_round_trip({parameters}values):
    assert json.loads(json.dumps(values)) == values
"""
SEEDS = 40
CPU_BOUND = """
from hypothesis import given, strategies as st

@given(st.integers())
def test_sum(start):
    assert sum(number * number % 7 for number in range(150_000)) > 0
"""


def in_turns(rounds, *jobs):
    """Each job's seconds, with the order reversed in every other round."""
    for job in jobs:
        job()
    seconds = {job: [] for job in jobs}
    for number in range(rounds):
        for job in jobs[:: -1 if number % 2 else 1]:
            run = job()
            assert run.code == 0, run.output
            seconds[job].append(run.seconds)
    return list(seconds.values())


def start(root):
    harness.write(root, {"test_a.py": "def test_nothing(): pass"})
    jobs = [lambda one=one: harness.pytest(root, plugins=one) for one in (harness.COMMON, harness.OURS, harness.THEIRS)]
    without, *others = in_turns(40, *jobs)
    ours, theirs = (1000 * statistics.median(b - a for a, b in zip(without, one, strict=True)) for one in others)
    figure("unused, added to pytest's start", f"{ours:.0f} ms", "30 ms", ours <= 30)
    figure("by pytest-benchmark", f"{theirs:.0f} ms")


def side_by_side(root, count):
    """CPU seconds of a plain and a seeded run. They share one core, so that its changing speed is the same for both."""
    repeated = f'@pytest.mark.parametrize("copy", range({count}))'
    harness.write(root, {"test_plain.py": PROPERTIES.format(decorators=repeated, parameters="copy, ")})
    runs = {
        harness.COMMON: ["test_plain.py"],
        harness.OURS: ["test_seeded.py", "--maremark", f"--maremark-seeds=1-{count}"],
    }
    children = [
        subprocess.Popen(
            [sys.executable, "-m", "pytest", *args],
            cwd=root,
            env={**harness.ENVIRONMENT, "PYTEST_PLUGINS": plugins},
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}),
        )
        for plugins, args in runs.items()
    ]
    ends = [os.wait4(child.pid, 0) for child in children]
    assert not any(status for _, status, _ in ends)
    return [usage.ru_utime + usage.ru_stime for *_, usage in ends]


def seed(root):
    """The plain run draws as many examples of the same strategy."""
    harness.write(root, {"test_seeded.py": PROPERTIES.format(decorators="", parameters="")})
    side_by_side(root, 1)
    rounds = [(*side_by_side(root, 1), *side_by_side(root, SEEDS + 1)) for _ in range(5)]
    ratio = statistics.median((ours - our_first) / (plain - first) for first, our_first, plain, ours in rounds)
    figure("each further seed against plain pytest", f"{ratio:.2f} times", "1.15", ratio <= 1.15)
    figure("once for each run", f"{statistics.median(ours - plain for plain, ours, *_ in rounds):.2f} s more")


def parallel(root):
    harness.write(root, {"test_a.py": CPU_BOUND})
    harness.commit(root, {"lib.py": ""})
    harness.write(root, {"lib.py": "# A patch."})
    for flag, *others in (
        ("--maremark", "--maremark-seeds=1-24"),
        ("--maremark-against=main", "--maremark-seeds=1-12", "--maremark-all"),
    ):
        one, two = (harness.pytest(root, flag, *others, *options) for options in ([], ["-n2"]))
        assert one.code == two.code == 0, two.output
        gain = one.seconds / two.seconds
        figure(f"{flag} -n2 against {one.seconds:.0f} s", f"{gain:.2f} times faster", "1.6", gain >= 1.6)


if __name__ == "__main__":
    harness.run_chosen(start, seed, parallel)
