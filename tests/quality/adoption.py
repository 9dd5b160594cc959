"""The gate as a new user meets it: on four published projects, with their real commits and with mistaken pull requests.

python -m tests.quality.adoption FOLDER mistakes|commits [NAME ...]

FOLDER holds a clone of each project of `adoption.json` under its name, with `env-NAME` beside it, and the patches under
`patches/`. The patches quote the projects' code, so they are not kept here; the list says what each does. A model that
did not know the gate wrote them, and confirmed each without it. NAME is a project, a mistake
or the first eight digits of a commit.
"""

import statistics
import sys
from pathlib import Path

from . import corpus
from .corpus import for_each, show
from .harness import figure, git

COMMITS_EACH = 15
WANTED_SHARE_OF_MISTAKES = 11 / 16
TIMES_PLAIN_PYTEST = 2
FURTHER_SECONDS = 15
"""The gate should take at most twice as long as plain pytest, and this much more."""


def is_chosen(names, *its_names):
    return not names or not names.isdisjoint(its_names)


def functions_named(decision):
    """Returns the functions that a rise or a difference is put down to. Only the verdict tells if it is the mistake."""
    functions = {difference["function"] for difference in decision.get("differences", [])}
    for cost in decision.get("costs", []):
        if cost["reason"] == "costs_more":
            functions |= {cost["weighed"], *(cause["function"] for cause in cost["causes"])}
    return {function.rpartition("::")[2] for function in functions}


def mistakes(projects, names):
    def work(project):
        for mistake in project.mistakes:
            if not is_chosen(names, project.name, mistake["id"]):
                continue
            with project.at(project.last):
                git(project.root, "apply", "--index", project.clones / "patches" / f"{mistake['id']}.patch")
                judged = project.gate()
            is_shown = not functions_named(judged.decision).isdisjoint(mistake["culprits"])
            show(f"{mistake['id']} ({mistake['kind']}): {mistake['summary']}", is_shown, judged)
            yield is_shown, is_shown and judged.code == 1

    results = for_each(projects, work)
    shown = sum(is_shown for is_shown, _ in results)
    is_met = shown >= WANTED_SHARE_OF_MISTAKES * len(results)
    figure("blocked or shown", f"{shown} of {len(results)}", "11 of 16", is_met)
    figure("blocked", f"{sum(is_blocked for _, is_blocked in results)} of {len(results)}")


def commits(projects, names):
    def work(project):
        options = ["--first-parent", "--reverse", f"--max-count={COMMITS_EACH}"]
        for commit in git(project.root, "rev-list", *options, project.last).split():
            if not is_chosen(names, project.name, commit[:8]):
                continue
            with project.at(commit):
                plain = project.pytest()
                judged = project.gate("HEAD^")
            label = f"{project.name} {commit[:8]}, where plain pytest has exit {plain.code} in {plain.seconds:.1f} s"
            show(label, bool(judged.code) == bool(plain.code), judged)
            yield plain, judged

    results = for_each(projects, work)
    blocked = sum(bool(judged.code) and not plain.code for plain, judged in results)
    in_time = sum(judged.seconds <= TIMES_PLAIN_PYTEST * plain.seconds + FURTHER_SECONDS for plain, judged in results)
    added_seconds = [judged.seconds - plain.seconds for plain, judged in results]
    figure("blocked although plain pytest passes", f"{blocked} of {len(results)}", "0", not blocked)
    figure("within twice plain pytest's time and 15 s", f"{in_time} of {len(results)}")
    figure("added time", f"median {statistics.median(added_seconds):.1f} s, at most {max(added_seconds):.1f} s")


if __name__ == "__main__":
    folder, benchmark, *chosen = sys.argv[1:]
    listed = corpus.projects(Path(folder).resolve(), listing="adoption.json")
    {"mistakes": mistakes, "commits": commits}[benchmark](listed, set(chosen))
