"""One process, beside timeit and pytest-benchmark: the timer's overhead, false verdicts and power.

python -m tests.quality.in_process [--busy] [--own-data] [--comparisons N]
"""

import argparse
import json
import statistics
from collections import Counter

from pytest_maremark.record.reader import read_record
from pytest_maremark.report.results import results_of

from . import gate_suite, harness
from .harness import figure

EMPTY = """
import json, timeit, pytest

def empty():
    pass

def read_timeit():
    return sorted(timeit.repeat(empty, number=10_000, repeat=41))[20] / 10_000 * 1e6

@pytest.mark.parametrize("number", range({count}))
def test_empty(benchmark, number):
    before = read_timeit()
    benchmark(empty)
    print("\\ntimeit_us", (before + read_timeit()) / 2)
"""

# Each side is a module of its own. Identical code gets the same input objects, as in any `bench.compare`.
COMPARISONS = """
import pathlib, sys, types, pytest

SOURCE = pathlib.Path("workloads.py").read_text(encoding="utf-8")

def load(name, planted):
    module = sys.modules[name] = types.ModuleType(name)
    exec(SOURCE.replace("PLANTED = {{}}", f"PLANTED = {{planted}}"), vars(module))
    return module

FIRST, SECOND = load("first", {{}}), load("second", {planted})
if {share_inputs}:
    vars(SECOND).update((name, value) for name, value in vars(FIRST).items() if name.isupper())

@pytest.mark.parametrize("name", {names})
def test_work(bench, name):
    bench.compare({{"a": getattr(FIRST, name), "b": getattr(SECOND, name)}}, check=lambda *_: True)
"""
THEIR_COMPARISONS = """
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("name", {names})
def test_theirs(benchmark, name, side):
    benchmark(getattr((FIRST, SECOND)[side], name))
"""
UNDER_A_MILLISECOND = [
    name for name in gate_suite.NAMES if name not in ("wrap_text", "fibonacci", "compress", "deep_copy")
][:15]


def record(root, *args):
    with harness.folder() as out:
        run = harness.pytest(root, "--maremark", f"--maremark-out={out / 'record'}", *args)
        assert run.code == 0, run.output
        return run, results_of(read_record(out / "record")).cases


def their_medians(root, *args):
    run = harness.pytest(root, "--benchmark-json=times.json", *args, plugins=harness.THEIRS)
    found = json.loads((root / "times.json").read_text(encoding="utf-8"))["benchmarks"]
    return run, [one["stats"]["median"] * 1e6 for one in found]


def empty_function(root, label):
    def against_timeit(run, medians):
        readings = [float(line.split()[1]) for line in run.output.splitlines() if line.startswith("timeit_us")]
        return statistics.median(own / theirs for own, theirs in zip(medians, readings, strict=True))

    harness.write(root, {"test_empty.py": EMPTY.format(count=30)})
    run, cases = record(root, "-s", "test_empty.py")
    ratio = against_timeit(run, [case.timings[0].time_us.median for case in cases])
    figure(f"{label}: an empty function against timeit", f"{ratio:.2f} times", "1.15", ratio <= 1.15)
    harness.write(root, {"test_empty.py": EMPTY.format(count=5)})
    figure(f"{label}: by pytest-benchmark", f"{against_timeit(*their_medians(root, '-s', 'test_empty.py')):.2f} times")


def comparisons(root, label, percent, options):
    names = UNDER_A_MILLISECOND
    share_inputs = not percent and not options.own_data
    source = COMPARISONS.format(planted=dict.fromkeys(names, percent), names=names, share_inputs=share_inputs)
    harness.write(root, {"test_work.py": source + THEIR_COMPARISONS.format(names=names)})
    verdicts, seconds, misses, checking = Counter(), [], Counter(), 0
    while verdicts.total() < options.comparisons:  # a new process and a new seed for each suite of 15
        run, cases = record(root, "test_work.py::test_work", "--durations=0", "-vv", f"--maremark-seeds={len(seconds)}")
        verdicts.update(case.comparisons[0].verdict for case in cases)
        misses.update(
            case.description.parameters["name"]
            for case in cases
            if (case.comparisons[0].verdict in ("slower", "faster")) != bool(percent)
        )
        seconds += [float(line.split("s")[0]) / 2 for line in run.output.splitlines() if "s call " in line]
        checking += run.seconds - run.stamps.get("checking small differences in fresh processes", run.seconds)
    total = verdicts.total()
    if percent:
        met = verdicts["slower"] >= 0.95 * total
        figure(f"{label}: +{percent}% found slower", f"{verdicts['slower']} of {total}", "285 of 300", met)
    else:
        wrong = verdicts["slower"] + verdicts["faster"]
        figure(f"{label}: identical code slower or faster", f"{wrong} of {total}", "3 of 300", wrong <= total / 100)
    print(f"  {dict(verdicts)}; missed: {dict(misses)}")
    slow = statistics.quantiles(seconds, n=100)[94]
    text = f"mean {statistics.mean(seconds):.2f} s, 95th percentile {slow:.2f} s, longest {max(seconds):.2f} s"
    figure(f"{label}: per implementation", text, "0.3 s", slow <= 0.3)
    mean = statistics.mean(seconds) + checking / total / 2
    figure(f"{label}: with the check in fresh processes", f"mean {mean:.2f} s", "0.3 s", mean <= 0.3)
    if options.own_data:
        return
    run, medians = their_medians(root, "test_work.py::test_theirs")
    ratios = [second / first for first, second in zip(medians[::2], medians[1::2], strict=True)]
    flagged = sum(ratio > 1.02 or (not percent and ratio < 0.98) for ratio in ratios)
    each = f"{run.seconds / len(medians):.2f} s each"
    figure(f"{label}: pytest-benchmark's medians past the 2% margin", f"{flagged} of {len(ratios)}, in {each}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", action="store_true", help="keep another core busy")
    parser.add_argument("--own-data", action="store_true", help="give identical code equal data in other places")
    parser.add_argument("--comparisons", type=int, default=300)
    options = parser.parse_args()
    with harness.folder() as root, harness.load(options.busy) as label:
        harness.commit(root, {"pytest.ini": "[pytest]\n", "workloads.py": gate_suite.WORKLOADS})
        if not options.own_data:
            empty_function(root, label)
        for percent in (0,) if options.own_data else (0, 5):
            comparisons(root, label, percent, options)


if __name__ == "__main__":
    main()
