"""Is the first cause right? One slowdown is planted in a library, among edits to four other functions that run.

python -m tests.quality.causes [--planted N] [--percent 5]
"""

import argparse
import json
import random
import statistics
import sys
import timeit
import types
from collections import Counter

from . import harness
from .harness import figure
from .libraries import SETUPS, copy_library, with_first_statement

# A loop of its own, a C function, and more calls of a function that did not change.
PLANTS = ("for _planted in range({}): pass", "sum(range({}))", "for _planted in range({}): __import__('shared').step()")
PROFILE = """
import cProfile, json, sys, timeit
sys.path[:0] = [".", "tests"]
import work
work, profiler = getattr(work, sys.argv[1]), cProfile.Profile()
seconds = min(timeit.repeat(work, number=10, repeat=5)) / 10
profiler.runcall(timeit.timeit, work, number=50)
rows = [(one.code, one.callcount / 50, one.inlinetime) for one in profiler.getstats()]
print(json.dumps([seconds, [
    [code, "", 0, *rest] if isinstance(code, str) else [code.co_qualname, code.co_filename, code.co_firstlineno, *rest]
    for code, *rest in rows
]]))
"""


def _offer_shared():
    """So that a plant's cost can be measured here."""
    sys.modules["shared"] = types.SimpleNamespace(step=lambda: None)


def profile(root, work):
    """Seconds for a call; and by name, each function's line, its calls and its own time."""
    seconds, rows = json.loads(harness.python(root, PROFILE, work))
    return seconds, {f"{file.removeprefix(f'{root}/').removeprefix('./')}::{name}": rest for name, file, *rest in rows}


def plant(root, library, rng, percent):
    """Returns the benchmark, the function that was slowed, and the profile from before."""
    while True:
        work = rng.choice(["first", "second", "third"])
        seconds, before = profile(root, work)
        statement = rng.choice(PLANTS)
        unit, start = (min(timeit.repeat(statement.format(n), number=200)) / 200 for n in (100, 0))
        wanted = seconds * percent / 100
        sources = {
            name: (root / name.partition("::")[0])
            for name in before
            if name.startswith(f"{library}/") and "<" not in name
        }
        usable = [
            name for name, file in sources.items() if with_first_statement(file.read_text("utf-8"), before[name][0], "")
        ]
        roomy = [name for name in usable if wanted / before[name][1] > 2 * start + unit / 50]
        if len(usable) >= 5 and roomy:
            break
    slowed = rng.choice(roomy)
    others = rng.sample([name for name in usable if name != slowed], 4)
    size = max(1, round((wanted / before[slowed][1] - start) / (unit - start) * 100))
    for name in sorted([slowed, *others], key=lambda name: -before[name][0]):
        text = statement.format(size) if name == slowed else "_neutral = None"
        sources[name].write_text(with_first_statement(sources[name].read_text("utf-8"), before[name][0], text), "utf-8")
    return work, slowed, before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--planted", type=int, default=100)
    parser.add_argument("--percent", type=float, help="by default, from 10 to 40")
    options, counts, seconds = parser.parse_args(), Counter(), []
    _offer_shared()
    for number in range(options.planted):
        rng, library = random.Random(number), list(SETUPS)[number % len(SETUPS)]
        with harness.folder() as root:
            copy_library(root, library)
            tests = "import shared, work\n" + "".join(
                f"def test_{name}(bench): bench(lambda: (work.{name}(), shared.step()))\n"
                for name in ("first", "second", "third")
            )
            harness.commit(root, {"shared.py": "def step(): pass\n", "tests/test_work.py": tests})
            work, slowed, before = plant(root, library, rng, options.percent or 10 * 4 ** rng.random())
            after = profile(root, work)[1]
            counts["cProfile"] += slowed == max(after, key=lambda name: after[name][2] - before.get(name, [0] * 3)[2])
            run, decision = harness.gate(root, f"tests/test_work.py::test_{work}")
        finding = decision["benchmarks"][0]
        named = [one["function"] for one in finding["causes"]]
        outcome = (
            "not slower"
            if finding["reason"] != "slower"
            else "right"
            if named[:1] == [slowed]
            else "wrong"
            if named
            else "not found"
        )
        counts[outcome] += 1
        counts["a wrong one beside it"] += outcome == "right" and len(named) > 1
        seconds += [run.seconds - run.stamps["looking for the cause"]] if finding["explained"] else []
        print(
            f"  {number}: {finding['ratio']:.2f} {slowed}: {outcome} {named if outcome != 'right' else ''}", flush=True
        )
    figure("the first cause", dict(counts), "90% right, at most 3% wrong")
    figure(
        "explaining",
        f"median {statistics.median(seconds):.1f} s, at most {max(seconds):.1f} s",
        "5 s",
        max(seconds) <= 5,
    )


if __name__ == "__main__":
    main()
