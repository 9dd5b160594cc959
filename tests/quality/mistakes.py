"""Realistic mistakes in published applications, and their real commits.

python -m tests.quality.mistakes FOLDER n_plus_one|lost_limit|blocked_loop|commits [NAME ...]

FOLDER holds a clone of each application of `mistakes.json` under its name, with `env-NAME` beside it, and the patches
under `patches/`. The patches quote the applications' code, so they are not kept here; the list says what each does.
A model wrote them with no knowledge of the gate, and confirmed each without it. NAME is an application or a mistake.
"""

import sys
from pathlib import Path

from . import corpus
from .corpus import for_each, show
from .harness import figure, git

LISTING = "mistakes.json"
METRICS_BY_KIND = {"n_plus_one": ("queries",), "lost_limit": ("rows",), "blocked_loop": ("stall",)}
WANTED_BY_KIND = {"n_plus_one": 0.9, "lost_limit": 0.8, "blocked_loop": 0.8}
COMMITS_EACH = 25


def names_a_right_line(costs, places):
    """The line that sends or blocks is the first cause, and a loop's line is in the evidence."""
    for cost in costs:
        cause = cost["causes"][0] if cost["causes"] else {"function": "", "line": 0}
        path, _, _ = cause["function"].partition("::")
        loop_lines = [text.rpartition(" ")[2] for text in cost["evidence"] if text.startswith("in the loop at")]
        if not {f"{path}:{cause['line']}", *loop_lines}.isdisjoint(places):
            return True
    return False


def mistakes_of_a_kind(projects, kind, names):
    def work(project):
        for mistake in project.mistakes:
            if mistake["kind"] != kind or (names and not names & {project.name, mistake["id"]}):
                continue
            with project.at(project.head):
                git(project.root, "apply", "--index", project.clones / "patches" / f"{mistake['id']}.patch")
                judged = project.gate(arguments=mistake["arguments"])
            costs = judged.costs(*METRICS_BY_KIND[kind])
            is_right = names_a_right_line(costs, mistake["places"])
            yield bool(costs), show(f"{mistake['id']} at {mistake['places']}", is_right, judged)

    results = for_each(projects, work)
    rejected = sum(is_rejected for is_rejected, _ in results)
    named = sum(is_named for _, is_named in results)
    wanted = WANTED_BY_KIND[kind]
    figure("rejected", f"{rejected} of {len(results)}")
    figure("with the right line", f"{named} of {len(results)}", f"{wanted:.0%}", named >= wanted * len(results))


def real_commits(projects, names):
    def work(project):
        options = ["--first-parent", "--reverse", f"--max-count={COMMITS_EACH}"]
        for commit in git(project.root, "rev-list", *options, project.last).split():
            if names and not names & {project.name, commit[:8]}:
                continue
            with project.at(commit):
                judged = project.gate("HEAD^")
            blocking_costs = [cost for cost in judged.decision.get("costs", []) if cost["blocks"]]
            show(f"{project.name} {commit[:8]}", judged.code == 0, judged)
            yield judged.code != 0, bool(blocking_costs)

    results = for_each([project for project in projects if project.last], work)
    figure("not accepted", f"{sum(is_blocked for is_blocked, _ in results)} of {len(results)}")
    figure("blocked for a cost", f"{sum(for_a_cost for _, for_a_cost in results)} of {len(results)}")


if __name__ == "__main__":
    folder, benchmark, *chosen = sys.argv[1:]
    applications = corpus.projects(Path(folder).resolve(), listing=LISTING)
    if benchmark == "commits":
        real_commits(applications, set(chosen))
    else:
        mistakes_of_a_kind(applications, benchmark, set(chosen))
