"""What the gate saves by skipping, and how it treats flaky tests.

python -m tests.quality.reach [large] [flakes]
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from . import gate_suite, harness
from .gate_suite import NAMES
from .harness import figure, gate

PATCHES = int(os.environ.get("PATCHES", "100"))
_PROPERTY = """
@given(st.lists(st.integers()))
def test_property_{0}(items):
    assert sorted(sorted(items)) == sorted(items)
"""
_FLAKY = """
import random
import lib

def test_steady(): assert lib.steady()
def test_changed(): assert lib.changed()
def test_flaky(): assert random.random() >= {}
"""
_LIBRARY = "import random\ndef steady():\n    return True\ndef changed():\n    return True\n"


def large(root):
    """200 benchmarks and 50 properties. Five of the benchmarks go through the function that is edited."""
    calls = [f"{'few.through' if n < 5 else 'operator.call'}, workloads.{NAMES[n % len(NAMES)]}" for n in range(200)]
    tests = "".join(f"def test_work_{n}(benchmark): benchmark({call})\n" for n, call in enumerate(calls))
    few = "def through(work):\n    return work()\n"
    files = {
        **gate_suite.files(),
        "few.py": few,
        "test_work.py": f"import operator\nimport few, workloads\n{tests}",
        "test_properties.py": "from hypothesis import given, strategies as st\n"
        + "".join(map(_PROPERTY.format, range(50))),
    }
    harness.commit(root, files)
    plain = [harness.pytest(root) for _ in range(2)][-1]
    harness.write(root, {"README.md": "Words.\n"})
    (run, _), limit = gate(root), 1.5 * plain.seconds + 3
    assert (plain.code, run.code) == (0, 0), run.output
    times = f"{run.seconds:.1f} s; plain pytest {plain.seconds:.1f} s"
    figure("a patch to documents", times, f"{limit:.1f} s", run.seconds <= limit)
    harness.write(root, {"few.py": harness.with_neutral_edit(few)})
    run, decision = gate(root)
    timed = sum(one["reason"] != "unaffected" for one in decision["benchmarks"])
    figure("a patch that five reach", f"exit {run.code} in {run.seconds:.1f} s, {timed} timed")
    theirs = 2 * harness.pytest(root, plugins=harness.THEIRS).seconds
    ratio = run.seconds / theirs
    figure(f"against twice one run of pytest-benchmark, {theirs:.0f} s", f"{ratio:.3f}", "0.1, goal 0.03", ratio <= 0.1)


def _two_patches(number):
    """A harmless one beside a flake, and one that makes a flake."""
    with harness.folder() as root:

        def with_reruns():
            return harness.pytest(root, "--reruns=2", plugins="pytest_rerunfailures").code

        harness.commit(
            root,
            {
                "pytest.ini": "[pytest]\npythonpath = .",
                "lib.py": _LIBRARY,
                "test_a.py": _FLAKY.format((number % 10 + 1) / 20),
            },
        )
        harness.write(root, {"lib.py": harness.with_neutral_edit(_LIBRARY, "changed")})
        counts = Counter(blocked=bool(gate(root)[0].code), rerun_blocked=bool(with_reruns()))
        harness.commit(root, {"lib.py": _LIBRARY, "test_a.py": _FLAKY.format(0)})
        harness.write(root, {"lib.py": _LIBRARY.replace("True", "random.random() < 0.5", 1)})
        run, decision = gate(root)
        failed = any(one["reason"] != "passed" for one in decision["tests"])
        return counts + Counter(failed=failed, accepted=failed and not run.code, rerun_accepted=not with_reruns())


def flakes(root):
    with ThreadPoolExecutor(2) as pool:  # nothing is timed
        counts = sum(pool.map(_two_patches, range(PATCHES)), Counter())
    blocked, accepted = counts["blocked"], counts["accepted"]
    figure("harmless patches blocked by a flake", f"{blocked} of {PATCHES}", "5%", blocked <= PATCHES / 20)
    figure(
        "new flakes accepted after failing",
        f"{accepted} of {counts['failed']}, in {PATCHES} patches",
        "0",
        not accepted,
    )
    figure(
        "--reruns 2",
        f"blocks {counts['rerun_blocked']} harmless patches, and accepts {counts['rerun_accepted']} new flakes",
    )


if __name__ == "__main__":
    harness.run_chosen(large, flakes)
