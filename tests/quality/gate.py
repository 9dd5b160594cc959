"""The gate beside pytest-benchmark's compare: false alarms, planted slowdowns and wall time.

python -m tests.quality.gate [--busy] [--harmless N] [--planted N] [--percent 10 5 3] [--margin 2%] [--theirs N]
"""

import argparse
import functools
import statistics
from collections import Counter

from . import gate_suite, harness
from .gate_suite import NAMES, name_in
from .harness import THEIR_LIMIT, figure

ASKED = {10: 0.99, 5: 0.9, 3: 0.9}
PASSING = ("inconclusive", "equivalent", "not_slower", "faster")


def ours(root, options):
    """Seconds, and the verdict by workload."""
    run, decision = harness.gate(
        root, "--maremark-all", "--maremark-explain=off", f"--maremark-margin={options.margin}"
    )
    # A planted slowdown may change the result too. That alone blocks, but only `slower` counts as caught.
    findings = decision["benchmarks"]
    assert findings, run.output
    findings.sort(key=lambda one: one["reason"] == "slower")
    return run.seconds, {name_in(one["id"]): one["reason"] for one in findings}


def their_run(root, files):
    harness.write(root, files)
    seconds, medians = harness.their_medians(root)
    return seconds, {name_in(name): median for name, median in medians.items()}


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
        runs.append(ours(root, options))
        odd = {name: verdict for name, verdict in runs[-1][1].items() if verdict not in PASSING[1:]}
        print(f"  harmless patch {number}: {runs[-1][0]:.1f} s {odd or ''}", flush=True)
        if len(their_runs) < options.theirs:
            their_runs.append(theirs(root, patch))
    if not runs:
        return
    rejected = sum(not set(verdicts.values()) <= set(PASSING) for _, verdicts in runs)
    counts = Counter(verdict for _, verdicts in runs for verdict in verdicts.values())
    unjudged = counts["inconclusive"] / counts.total()
    figure(f"{label}: harmless patches blocked", f"{rejected} of {len(runs)}", "1 of 60", rejected <= len(runs) / 60)
    figure(f"{label}: their benchmarks inconclusive", f"{unjudged:.1%} {dict(counts)}", "5%", unjudged <= 0.05)
    seconds = statistics.median(seconds for seconds, _ in runs)
    figure(f"{label}: median wall time", f"{seconds:.1f} s")
    if their_runs:
        failed = sum(any(flags.values()) for _, flags in their_runs)
        figure(f"{label}: harmless patches that pytest-benchmark fails", f"{failed} of {len(their_runs)}")
        their_seconds = statistics.median(seconds for seconds, _ in their_runs)
        ratio = seconds / their_seconds
        wanted = 0.6 if options.busy else 0.3
        figure(f"{label}: against its {their_seconds:.1f} s", f"{ratio:.2f} times", str(wanted), ratio <= wanted)


def planted(root, label, options):
    for percent in options.percent if options.planted else ():
        caught = []
        for number in range(options.planted):
            patch = gate_suite.patched(1000 + options.first + number, dict.fromkeys(NAMES, percent))
            harness.write(root, patch)
            seconds, verdicts = ours(root, options)
            caught += [verdict == "slower" for verdict in verdicts.values()]
            missed = {name: verdict for name, verdict in verdicts.items() if verdict != "slower"}
            print(f"  +{percent}%: {seconds:.1f} s, missed {missed}", flush=True)
        target = (f"{ASKED[percent]:.0%}", statistics.mean(caught) >= ASKED[percent]) if percent in ASKED else ()
        figure(f"{label}: +{percent}% caught", f"{sum(caught)} of {len(caught)}", *target)
        if options.theirs:
            figure(f"{label}: by pytest-benchmark", f"{sum(theirs(root, patch)[1].values())} of {len(NAMES)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", action="store_true", help="keep another core busy")
    parser.add_argument("--harmless", type=int, default=60, help="harmless patches")
    parser.add_argument("--planted", type=int, default=5, help="runs of 20 slowdowns for each size")
    parser.add_argument("--percent", type=int, nargs="+", default=[10, 5, 3], help="the sizes")
    parser.add_argument("--margin", default="2%")
    parser.add_argument("--theirs", type=int, default=5, help="harmless patches that pytest-benchmark also judges")
    parser.add_argument("--first", type=int, default=0, help="the number of the first patch")
    options = parser.parse_args()
    with harness.folder() as root, harness.load(options.busy) as label:
        harness.commit(root, gate_suite.files())
        harmless(root, label, options)
        planted(root, label, options)


if __name__ == "__main__":
    main()
