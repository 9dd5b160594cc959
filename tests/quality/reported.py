"""Regressions that users reported, each judged at the commit that made it, with the tests of that day.

python -m tests.quality.reported CLONES develop|apart [NAME ...]

`reported.json` lists them, and `corpus.py` says what CLONES must hold. A model chose each without seeing the gate's
answer, and confirmed it with a script of its own. Those of the half `apart` had no part in the design of the gate.
Whether a finding is for the reported cause must be read from its output, beside the entry's summary.
"""

import sys
from pathlib import Path

from . import corpus
from .corpus import for_each, show
from .harness import figure


def judge(project):
    with project.at(project.last):
        judged = project.gate("HEAD^")
    blocks = any(cost["blocks"] for cost in judged.decision.get("costs", []))
    yield show(f"{project.name} ({project.kind}; {', '.join(project.culprits)})", blocks, judged)


if __name__ == "__main__":
    clones, half, *names = sys.argv[1:]
    listed = corpus.projects(Path(clones).resolve(), names, "reported.json")
    results = for_each([project for project in listed if project.half == half and project.root.exists()], judge)
    figure("rejected for a cost", f"{sum(results)} of {len(results)}")
