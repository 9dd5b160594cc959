"""Large inputs: long records, long reports and a suite of 200 benchmarks.

python -m tests.quality.size [scorer] [report] [suite]
"""

import os
import subprocess
import sys
import time

from ..records import benchmark_lines, save, side
from . import gate_suite, harness
from .harness import figure


def maremark(root, *args):
    """Exit code, seconds and peak megabytes."""
    # Started from a small process: a child's peak begins at its parent's size.
    program = "import sys; from pytest_maremark.cli.main import main; sys.exit(main())"
    measured = (
        "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL); "
        "_, status, usage = os.wait4(child.pid, 0); print(status, usage.ru_maxrss)"
    )
    command = [sys.executable, "-c", measured, sys.executable, "-c", program, *args]
    start = time.perf_counter()
    status, peak = subprocess.check_output(command, cwd=root, env=harness.ENVIRONMENT).split()
    return os.waitstatus_to_exitcode(int(status)), time.perf_counter() - start, int(peak) / 1024


def scorer(root):
    def properties(name, lines):
        return side(name, {f"tests/test_module_{n // 50}.py::test_property_{n}": "." * 8 for n in range(lines // 8)})

    def benchmarks(name, lines):
        cases = (f"tests/test_speed.py::test_{n}" for n in range(lines // 1300))
        timed = [line for case in cases for line in benchmark_lines(case, {"f": 5}, pairs=13, blocks=100, seed=name)]
        return side(name, None, timed, pairing="1")

    for make in (properties, benchmarks):
        for lines, limit in ((50_000, 2), (500_000, 10)):
            for name in ("parent", "patch"):
                save(root / name, make(name, lines))
            code, seconds, peak = sorted(maremark(root, "freeze", "parent", "patch") for _ in range(3))[1]
            assert code == 0
            text, met = f"{seconds:.1f} s, {peak:.0f} MB", seconds <= limit and peak <= 500
            figure(f"two records of {lines:,} lines of {make.__name__}", text, f"{limit} s, 500 MB", met)


def report(root):
    for cases, limit, megabytes in ((20, 5, 2), (200, 30, 15)):
        lines = []
        for number in range(cases):
            test, scale = f"test_a.py::test_{number // 4}", 8 ** (number % 4)
            described = {"function": test, "scale": "n", "scale_value": scale, "work": (scale, "B")}
            times = {"loop": scale, "bulk": 20 + scale / 9, "table": 5 + scale / 2}
            lines += benchmark_lines(f"{test}[{scale}]", times, described=described, blocks=480, noise=0.1)
        save(root / "record", side("run", None, lines))
        code, seconds, _ = sorted(maremark(root, "report", "record", "out.html") for _ in range(3))[1]
        size = (root / "out.html").stat().st_size / 1e6
        met = code == 0 and seconds <= limit and size <= megabytes
        figure(f"a report of {cases} cases", f"{seconds:.1f} s, {size:.1f} MB", f"{limit} s, {megabytes} MB", met)


def suite(root):
    runs = []
    for copies in (1, 10):
        harness.commit(root, gate_suite.files(copies))
        harness.write(root, gate_suite.patched(0))
        runs.append(harness.pytest(root, "--maremark-against=main", "--maremark-all", peak=True))
        print(" ", next(line for line in runs[-1].output.splitlines() if " checks" in line))
    small, large = runs
    ratio = large.seconds / small.seconds
    figure(f"200 benchmarks against {small.seconds:.0f} s for 20", f"{ratio:.1f} times", "10", ratio <= 10)
    figure("the controller's peak", f"{large.peak_mb:.0f} MB", "300 MB", large.peak_mb < 300)


if __name__ == "__main__":
    harness.run_chosen(scorer, report, suite)
