"""Whether the gate shows what behaves differently, on `behaviour.json`. `corpus.py` says what CLONES must hold.

python -m tests.quality.behaviour CLONES BENCHMARK [PROJECT or COMMIT ...]

BENCHMARK is one of:
  develop       20 real bug fixes in reverse, with the tests from before each fix
  apart         20 more, which are only for reporting: do not read them or tune on them
  harmless      40 real commits of style, structure or speed
  refactorings  20 wrong refactorings that pass their tests, under `--maremark-refactoring`. Do not tune on these either

GATE_OPTIONS in the environment holds further options for the gate. For their older commits, markdown-it-py needs
linkify-it-py 2.0, and humanize needs coverage.

The figures count entries with any difference. Read each difference to judge whether it is the bug, or real at all:
a commit of style, structure or speed may well change behaviour by accident.

The entries are model-labelled. A model chose the commits, newest first, and wrote the summaries and the refactorings,
with no knowledge of how the gate searches. An entry's `arguments` select tests that pass on both trees and run at least
one of its `functions`. A refactoring's `shown_by` is an expression that has another answer after its `edits`.
"""

import dataclasses
import json
import os
import shlex
import sys
from pathlib import Path

from . import corpus
from .harness import figure

HERE = Path(__file__).resolve().parent
GATE_OPTIONS = shlex.split(os.environ.get("GATE_OPTIONS", ""))
LISTED = json.loads((HERE / "behaviour.json").read_text(encoding="utf-8"))


def projects_in(clones):
    """Each has no arguments of its own, since an entry names all of its tests."""
    for listing in ("corpus.json", "unseen.json"):
        for project in corpus.projects(clones, listing=listing):
            code = project.code or [project.name]
            options = [*project.options, *GATE_OPTIONS]
            yield dataclasses.replace(project, code=code, options=options, arguments=[])


def is_named(entry, names):
    return not names or any(name == entry["project"] or entry["commit"].startswith(name) for name in names)


def differences_of(judged):
    return judged.decision.get("differences", [])


def is_judged(judged):
    return judged.decision.get("decision", "incomplete") != "incomplete"


def is_quiet(judged):
    return is_judged(judged) and not differences_of(judged)


def is_rejected(judged):
    return judged.code == 1 and "behaviour_changed" in judged.decision.get("reasons", [])


def fix_in_reverse(project, entry):
    return project.in_reverse(entry["commit"], entry["arguments"])


def real_commit(project, entry):
    with project.at(entry["commit"]):
        return project.gate("HEAD~1", arguments=entry["arguments"])


def replace_lines(file, first_line, count, text):
    lines = file.read_bytes().splitlines(keepends=True)
    start = first_line - 1
    lines[start : start + count] = [text.encode()]
    file.write_bytes(b"".join(lines))


def refactoring(project, entry):
    with project.at(entry["commit"]):
        # The last edit comes first, so that the line numbers of the others still hold.
        for edit in reversed(entry["edits"]):
            replace_lines(project.root / edit["file"], edit["line"], edit["replaces"], edit["text"])
        return project.gate("HEAD", "--maremark-refactoring", arguments=entry["arguments"])


def report(entry, is_right, judged):
    """Prints once, so that the lines of two lanes do not mix."""
    mark = "ok    " if is_right else "MISSED"
    label = f"{entry['project']} {entry['commit'][:8]}: {entry['summary']}"
    lines = [f"  {mark} {label}, exit {judged.code} in {judged.seconds:.1f} s"]
    for difference in differences_of(judged):
        lines.append(f"      {difference['function']}")
        lines.extend(f"        {key}: {difference.get(key)}" for key in ("call", "parent", "patch"))
    if not is_judged(judged) or (judged.code and not differences_of(judged)):
        lines.append(judged.verdict)
    print("\n".join(lines), flush=True)


def judge_all(projects, entries, judge, is_right):
    def judge_each(project):
        for entry in entries:
            if entry["project"] == project.name:
                judged = judge(project, entry)
                report(entry, is_right(judged), judged)
                yield judged

    return corpus.for_each(projects, judge_each)


def count(name, results, counts):
    found = sum(bool(counts(judged)) for judged in results)
    left_out = sum(not is_judged(judged) for judged in results)
    if left_out:
        figure("not judged by the gate", f"{left_out} of {len(results)}")
    figure(name, f"{found} of {len(results)}")


def fixes(projects, entries):
    results = judge_all(projects, entries, fix_in_reverse, differences_of)
    count("fixes in reverse with a difference", results, differences_of)


def harmless(projects, entries):
    results = judge_all(projects, entries, real_commit, is_quiet)
    count("commits of style, structure or speed with a difference", results, differences_of)


def refactorings(projects, entries):
    results = judge_all(projects, entries, refactoring, is_rejected)
    count("wrong refactorings rejected", results, is_rejected)


def fixes_in(half):
    return [fix for fix in LISTED["fixes"] if fix["half"] == half]


BENCHMARKS = {
    "develop": (fixes, fixes_in("develop")),
    "apart": (fixes, fixes_in("apart")),
    "harmless": (harmless, LISTED["harmless"]),
    "refactorings": (refactorings, LISTED["refactorings"]),
}

if __name__ == "__main__":
    clones, benchmark, *names = sys.argv[1:]
    run, listed = BENCHMARKS[benchmark]
    chosen = [entry for entry in listed if is_named(entry, names)]
    if not chosen:
        sys.exit(f"{benchmark} has no entry for {' '.join(names)}")
    run(list(projects_in(Path(clones).resolve())), chosen)
