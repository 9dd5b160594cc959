"""Dependency bumps: two builds of identical code, an unused tool, and real releases.

python -m tests.quality.bumps [identical] [unused] [real]
"""

from pathlib import Path

from ..wheels import build_wheel
from . import gate_suite, harness
from .harness import figure

# Each is a release with a known gain, the one before it, and work that shows the gain.
RELEASES = (
    (
        "attrs",
        "25.3.0",
        "25.4.0",
        "import attrs\nONE = attrs.make_class('C', list('abcdefgh'))(*range(8))\nwork = lambda: attrs.asdict(ONE)",
    ),
    (
        "numpy",
        "1.26.4",
        "2.2.6",
        "import numpy\nTEXTS = numpy.array(['a word'] * 2000)\nwork = lambda: numpy.char.find(TEXTS, 'w')",
    ),
)
_TEST = "def test_work(bench): bench(work)\n"


def identical(root):
    blocked = 0
    for number, name in enumerate(gate_suite.NAMES):
        for version in (1, 2):
            build_wheel(root / "wheels", f"built{number}", str(version), gate_suite.WORKLOADS)
        requirements = f"--no-index\n--find-links wheels\nbuilt{number}=="
        harness.commit(
            root,
            {"test_a.py": f"from built{number} import {name} as work\n{_TEST}", "requirements.txt": f"{requirements}1"},
        )
        harness.write(root, {"requirements.txt": f"{requirements}2"})
        run, decision = harness.gate(root)
        blocked += bool(run.code)
        print(f"  {name}: exit {run.code} in {run.seconds:.1f} s, {decision['reasons']}", flush=True)
    figure("bumps between identical builds, blocked", f"{blocked} of {len(gate_suite.NAMES)}", "1", blocked <= 1)


def unused(root):
    harness.commit(root, {**gate_suite.files(), "requirements.txt": "ruff==0.5.0"})
    for name, text in (("README.md", "Words."), ("requirements.txt", "ruff==0.6.0")):
        harness.write(root, {name: text})
        run = min((harness.gate(root)[0] for _ in range(3)), key=lambda run: run.seconds)
        figure(f"a patch to {name}", f"exit {run.code} in {run.seconds:.1f} s")


def real(root):
    for name, old, new, work in RELEASES:
        for before, after, expected in ((old, new, "faster"), (new, old, "slower")):
            harness.commit(
                root, {"test_a.py": f"{work}\n{_TEST}", "requirements.txt": f"{name}=={before}", "n": before}
            )
            Path(root, "requirements.txt").write_text(f"{name}=={after}", encoding="utf-8")
            run, decision = harness.gate(root)
            figure(
                f"{name} {before} -> {after}",
                f"{decision['reasons']} in {run.seconds:.1f} s",
                expected,
                expected in decision["reasons"] and run.code == (expected == "slower"),
            )
            print(*(line for line in run.output.splitlines() if line.startswith("  ")), sep="\n")


if __name__ == "__main__":
    harness.run_chosen(identical, unused, real)
