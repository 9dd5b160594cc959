"""A repository's latest commits through the gate, each against its parent, with the project's own configuration.

python -m tests.quality.replay CLONE [--last COMMIT] [--count 20] [--all-every N] [--keep FOLDER] [-- PYTEST ARGUMENTS]

The project must be installed. The clone is left at the last commit.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from . import harness
from .harness import figure, git


def cause(decision):
    findings = [one for kind in ("suite", "properties", "tests", "benchmarks") for one in decision[kind]]
    blocking = [one for one in findings if one["decision"] not in (None, "accept")]
    texts = [
        f"{one['reason']} {one['id']} {one.get('detail', '')} {one.get('causes') or ''}"[:240] for one in blocking[:3]
    ]
    return "".join(f"\n      {text}" for text in (*decision["incomplete"][:2], *texts))


def with_old_spec_fails(root, records):
    """The decision is a pure function of the records, and the parent's header holds the setting."""
    header, rest = (records / "parent.jsonl").read_text(encoding="utf-8").split("\n", 1)
    lenient = json.dumps(json.loads(header) | {"spec_review": "old_spec_fails"})
    (records / "lenient.jsonl").write_text(f"{lenient}\n{rest}", encoding="utf-8")
    decision = records / "lenient.json"
    sides = records / "lenient.jsonl", records / "patch.jsonl"
    harness.pytest(root, "--maremark-freeze", *sides, f"--maremark-decision={decision}")
    return json.loads(decision.read_text(encoding="utf-8"))["decision"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--last", default="HEAD")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--all-every", type=int, default=5, help="these commits are also judged with --maremark-all")
    parser.add_argument("--keep", type=Path, help="a folder for each commit's records")
    options, arguments = harness.own_and_pytests_arguments(parser)
    root, decisions, lenient, seconds = options.clone, Counter(), Counter(), Counter()
    checks = Counter()
    assert not git(root, "status", "--porcelain", "--untracked-files=no"), "the clone has edits"
    commits = git(root, "log", "--first-parent", "--format=%h %s", f"-{options.count}", options.last).splitlines()
    for number, line in enumerate(reversed(commits)):
        git(root, "checkout", "-q", line.split()[0])
        with harness.folder() as temporary:
            records = (options.keep or temporary) / line.split()[0]
            run, decision = harness.gate(root, *arguments, against="HEAD~1", out=records)
            is_reviewed = decision["decision"] == "spec_review"
            lenient[with_old_spec_fails(root, records) if is_reviewed else decision["decision"]] += 1
        decisions[decision["decision"]] += 1
        seconds["total"] += run.seconds
        checks.update(one["reason"] == "unaffected" for one in (*decision["benchmarks"], *decision["properties"]))
        print(f"  {line[:60]:60} {decision['decision']:12} {run.seconds:5.1f} s{cause(decision)}", flush=True)
        if (number + 1) % options.all_every == 0:
            seconds["sample"] += run.seconds
            seconds["all"] += harness.gate(root, "--maremark-all", *arguments, against="HEAD~1")[0].seconds
    figure(root.name, f"{dict(decisions)} in {seconds['total']:.0f} s")
    figure("benchmarks and properties skipped as unaffected", f"{checks[True]} of {checks.total()}")
    figure("with old_spec_fails", dict(lenient))
    if seconds["all"]:
        figure("against --maremark-all", f"{seconds['sample']:.0f} s of {seconds['all']:.0f} s")


if __name__ == "__main__":
    main()
