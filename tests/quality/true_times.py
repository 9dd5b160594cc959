"""Slow calls, first calls and separate records.

python -m tests.quality.true_times [first_calls] [separate_records] [slow_calls]
"""

import json
import os
import timeit
from collections import Counter

from . import gate_suite, harness
from .gate_suite import NAMES
from .harness import figure

ROUNDS = int(os.environ.get("ROUNDS", "20"))
_REPEATED = """
import functools
import workloads

PERCENT = 100

{decorator}
def repeated(name, times):
    work = getattr(workloads, name)
    for _ in range(times * PERCENT // 100):
        work()
"""


def _suite(root, seconds, decorator=""):
    """Each benchmark repeats one workload for about as many seconds, and at least 20 times."""
    harness.write(root, gate_suite.files())
    workloads = {}
    exec(gate_suite.WORKLOADS, workloads)
    tests = "import slow\n"
    for name, length in zip(NAMES, seconds, strict=False):
        workloads[name]()
        times = 20 * max(1, round(length / timeit.timeit(workloads[name], number=20)))
        tests += f"def test_{name}(benchmark): benchmark(slow.repeated, {name!r}, {times})\n"
    source = _REPEATED.format(decorator=decorator)
    harness.commit(root, {"slow.py": source, "test_work.py": tests})
    return source


def _judged(root, source):
    harness.write(root, {"slow.py": source})
    run, decision = harness.gate(root, "--maremark-explain=off")
    return run, Counter(one["reason"] for one in decision["benchmarks"])


def _findings(path):
    return json.loads(path.read_text(encoding="utf-8"))["benchmarks"]


def _both_ways(root, label, source, percent):
    for _ in range(ROUNDS):
        for name, patch in (
            ("harmless", harness.with_neutral_edit(source)),
            (f"{percent - 100:+}%", source.replace("PERCENT = 100", f"PERCENT = {percent}")),
        ):
            run, reasons = _judged(root, patch)
            figure(f"{label}, {name}", f"exit {run.code} in {run.seconds:.0f} s, {dict(reasons)}")


def first_calls(root):
    _both_ways(root, "first calls", _suite(root, [0.002] * 10, "@functools.cache"), 200)


def slow_calls(root):
    _both_ways(root, "slow calls", _suite(root, [0.02 * 100 ** (n / 9) for n in range(10)]), 105)
    figure("twice one run of pytest-benchmark", f"{2 * harness.pytest(root, plugins=harness.THEIRS).seconds:.0f} s")


def separate_records(root):
    harness.commit(root, gate_suite.files())
    assert harness.pytest(root, "--maremark", "--maremark-out=.maremark/parent.jsonl").code == 0
    for number in range(ROUNDS):
        for name, planted in (("harmless", None), ("+20%", dict.fromkeys(NAMES, 20))):
            harness.write(root, gate_suite.patched(number, planted))
            with harness.folder() as out:
                with harness.load(busy=not planted) as label:
                    harness.pytest(root, "--maremark", f"--maremark-out={out}/patch.jsonl")
                records = ".maremark/parent.jsonl", out / "patch.jsonl"
                run = harness.pytest(root, "--maremark-freeze", *records, f"--maremark-decision={out}/decision.json")
                reasons = Counter(one["reason"] for one in _findings(out / "decision.json"))
            figure(f"separate records, {name}, {label}", f"exit {run.code}, {dict(reasons)}")


if __name__ == "__main__":
    harness.run_chosen(first_calls, separate_records, slow_calls)
