"""The gate beside pytest-benchmark's compare: false alarms, planted slowdowns and wall time.

python -m tests.quality.gate [--busy] [--harmless N] [--planted N] [--smallest N] [--theirs N] [--first N]
"""

import argparse
import functools
import json
import statistics
from collections import Counter

from . import gate_suite, harness
from .gate_suite import NAMES, name_in
from .harness import figure

SHARES = (10, 5, 3)
THEIR_LIMIT = 1.05
PASSING = ("inconclusive", "equivalent", "not_slower", "faster")


def ours(root):
    """Seconds, and the verdict by workload."""
    run, decision = harness.gate(root, "--maremark-all")
    findings = decision["benchmarks"]
    assert findings, run.output
    findings.sort(key=lambda one: one["reason"] == "slower")
    return run.seconds, {name_in(one["id"]): one["reason"] for one in findings}


def their_run(root, files):
    harness.write(root, files)
    run = harness.pytest(root, "--benchmark-json=times.json", plugins=harness.THEIRS)
    assert run.code == 0, run.output
    found = json.loads((root / "times.json").read_text(encoding="utf-8"))["benchmarks"]
    return run.seconds, {name_in(one["name"]): one["stats"]["median"] for one in found}


@functools.cache
def their_saved_run(root):
    return their_run(root, {"workloads.py": gate_suite.WORKLOADS})


def theirs(root, patch):
    """A default run against the parent's saved one, judged as --benchmark-compare-fail=median:5% does."""
    (first, before), (second, after) = their_saved_run(root), their_run(root, patch)
    return first + second, {name: after[name] > THEIR_LIMIT * before[name] for name in NAMES}


def harmless(root, label, options):
    runs, their_runs = [], []
    for number in range(options.first, options.first + options.harmless):
        patch = gate_suite.patched(number)
        harness.write(root, patch)
        runs.append(ours(root))
        odd = {name: verdict for name, verdict in runs[-1][1].items() if verdict not in PASSING[1:]}
        print(f"  harmless patch {number}: {runs[-1][0]:.1f} s {odd or ''}", flush=True)
        if len(their_runs) < options.theirs:
            their_runs.append(theirs(root, patch))
    if not runs:
        return
    rejected = sum(not set(verdicts.values()) <= set(PASSING) for _, verdicts in runs)
    counts = Counter(verdict for _, verdicts in runs for verdict in verdicts.values())
    unjudged = counts["inconclusive"] / counts.total()
    figure(f"{label}: harmless patches blocked", f"{rejected} of {len(runs)}", "1 of 40", rejected <= len(runs) / 40)
    figure(f"{label}: their benchmarks inconclusive", f"{unjudged:.1%} {dict(counts)}", "15%", unjudged <= 0.15)
    seconds = statistics.median(seconds for seconds, _ in runs)
    figure(f"{label}: median wall time", f"{seconds:.1f} s")
    if their_runs:
        failed = sum(any(flags.values()) for _, flags in their_runs)
        figure(f"{label}: harmless patches that pytest-benchmark fails", f"{failed} of {len(their_runs)}")
        their_seconds = statistics.median(seconds for seconds, _ in their_runs)
        ratio = seconds / their_seconds
        figure(f"{label}: against its {their_seconds:.1f} s", f"{ratio:.2f} times", "1.5, goal 0.5", ratio <= 1.5)


def planted(root, label, options):
    caught, their_caught, missed = ({share: [] for share in SHARES} for _ in range(3))
    for number in range(options.planted):
        for share in SHARES if number < options.smallest else SHARES[:-1]:
            patch = gate_suite.patched(1000 + options.first + number, dict.fromkeys(NAMES, share))
            harness.write(root, patch)
            seconds, verdicts = ours(root)
            caught[share] += [verdict == "slower" for verdict in verdicts.values()]
            missed[share] = {name: verdict for name, verdict in verdicts.items() if verdict != "slower"}
            print(f"  +{share}%: {seconds:.1f} s, missed {missed[share]}", flush=True)
            if number == 0 and options.theirs:
                their_caught[share] += theirs(root, patch)[1].values()
    for share, goal in zip(SHARES, (0.99, 0.8, None), strict=True) if options.planted else ():
        rate = statistics.mean(caught[share])
        target = (f"{goal:.0%}", rate >= goal) if goal else ()
        figure(f"{label}: +{share}% caught", f"{sum(caught[share])} of {len(caught[share])}", *target)
        if their_caught[share]:
            figure(f"{label}: by pytest-benchmark", f"{sum(their_caught[share])} of {len(their_caught[share])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", action="store_true", help="keep another core busy")
    parser.add_argument("--harmless", type=int, default=40, help="harmless patches")
    parser.add_argument("--planted", type=int, default=5, help="runs of 20 slowdowns for each size")
    parser.add_argument("--smallest", type=int, default=5, help="at most this many of them for +3%%, the longest")
    parser.add_argument("--theirs", type=int, default=5, help="harmless patches that pytest-benchmark also judges")
    parser.add_argument("--first", type=int, default=0, help="the number of the first patch")
    options = parser.parse_args()
    with harness.folder() as root, harness.load(options.busy) as label:
        harness.commit(root, gate_suite.files())
        harmless(root, label, options)
        planted(root, label, options)


if __name__ == "__main__":
    main()
