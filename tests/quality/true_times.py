"""Slow calls, first calls and separate records.

python -m tests.quality.true_times {first_calls,separate_records,slow_calls} [--busy] [--harmless N] [--planted N]
"""

import argparse
import json
import statistics
import timeit
from collections import Counter

from . import gate_suite, harness
from .gate_suite import NAMES
from .harness import THEIR_LIMIT, figure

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


def _summary(label, runs):
    """`runs` are exit codes, seconds and findings."""
    if runs:
        blocked, seconds = sum(code != 0 for code, _, _ in runs), statistics.median(one for _, one, _ in runs)
        reasons = Counter(finding["reason"] for _, _, findings in runs for finding in findings)
        figure(label, f"{blocked} of {len(runs)} patches blocked, in a median of {seconds:.0f} s; {dict(reasons)}")


def _both_ways(root, source, percent, options):
    slower = source.replace("PERCENT = 100", f"PERCENT = {100 + percent}")
    before = harness.their_medians(root)
    for label, patch, count in (
        ("harmless", harness.with_neutral_edit(source), options.harmless),
        (f"+{percent}%", slower, options.planted),
    ):
        harness.write(root, {"slow.py": patch})
        runs = [harness.gate(root, "--maremark-explain=off") for _ in range(count)]
        _summary(label, [(run.code, run.seconds, decision["benchmarks"]) for run, decision in runs])
        seconds, medians = harness.their_medians(root)
        failed = sum(median > THEIR_LIMIT * before[1][name] for name, median in medians.items())
        figure("  pytest-benchmark", f"fails {failed} of {len(medians)}, in {before[0] + seconds:.0f} s")


def first_calls(root, options):
    source = _suite(root, [0.002] * 10, "@functools.cache")
    with harness.load(options.busy):
        _both_ways(root, source, 100, options)


def slow_calls(root, options):
    source = _suite(root, [0.02 * 100 ** (n / 9) for n in range(10)])
    with harness.load(options.busy):
        _both_ways(root, source, 5, options)


def _frozen(root, patch, busy):
    harness.write(root, patch)
    with harness.folder() as out:
        with harness.load(busy):
            seconds = harness.pytest(root, "--maremark", f"--maremark-out={out}/patch.jsonl").seconds
        records, decision = (".maremark/parent.jsonl", out / "patch.jsonl"), out / "decision.json"
        run = harness.pytest(root, "--maremark-freeze", *records, f"--maremark-decision={decision}")
        return run.code, seconds, json.loads(decision.read_text(encoding="utf-8"))["benchmarks"]


def separate_records(root, options):
    """The parent is recorded idle. `--busy` is for the patches."""
    harness.commit(root, gate_suite.files())
    assert harness.pytest(root, "--maremark", "--maremark-out=.maremark/parent.jsonl").code == 0
    for label, planted, count in (
        ("harmless", None, options.harmless),
        ("+20%", dict.fromkeys(NAMES, 20), options.planted),
    ):
        _summary(label, [_frozen(root, gate_suite.patched(number, planted), options.busy) for number in range(count)])


def main():
    benchmarks = {one.__name__: one for one in (first_calls, separate_records, slow_calls)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--busy", action="store_true", help="keep another core busy")
    parser.add_argument("--harmless", type=int, default=20, help="harmless patches")
    parser.add_argument("--planted", type=int, default=3, help="patches that slow every benchmark")
    options = parser.parse_args()
    with harness.folder() as root:
        benchmarks[options.benchmark](root, options)


if __name__ == "__main__":
    main()
