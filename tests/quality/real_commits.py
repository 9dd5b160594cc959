"""The gate on the real commits of published projects. `corpus.py` says what CLONES must hold.

python -m tests.quality.real_commits CLONES BENCHMARK [PROJECT ...]

BENCHMARK is one of:
  blocked   how many of the 250 commits are blocked for a cost
  speed     the gate's time against plain pytest's, on those that change code. Run nothing else meanwhile
  steady    whether five runs of one patch give the same verdict, two of them beside a busy process
"""

import json
import os
import statistics
import sys
from pathlib import Path

from . import corpus, harness
from .harness import figure, git

COMMITS_IN = {"corpus.json": 20, "unseen.json": 25, "reported.json": 1}
"""Of each project in that listing. `unseen.json` had no part in the design, and `reported.json` has regressions."""
EVERY = int(os.environ.get("EVERY", "1"))
"""With 3, `speed` takes every third commit of each project, from the newest."""
RUNS_OF_A_PATCH, BUSY_RUNS = 5, 2
NOT_CODE = ("docs/", "examples/", "setup.py")


def commits_of(project):
    """Returns them with the oldest first."""
    count = COMMITS_IN[project.listing]
    return git(project.root, "log", "--first-parent", "--reverse", "--format=%h", f"-{count}", project.last).split()


def changes_code(project, commit):
    paths = git(project.root, "diff", "--name-only", f"{commit}~1", commit).splitlines()
    modules = [path for path in paths if path.endswith(".py") and not path.startswith(NOT_CODE)]
    return any("test" not in path for path in modules)


def blocked(projects):
    def judge_each(project):
        for commit in commits_of(project):
            with project.at(commit):
                judged = project.gate("HEAD~1")
            costs = judged.decision.get("costs", [])
            print(f"  {project.name} {commit}: exit {judged.code} in {judged.seconds:.1f} s, {len(costs)} costs")
            if judged.code or costs:
                print(judged.verdict, flush=True)
            yield any(cost["blocks"] for cost in costs)

    ordinary = [project for project in projects if project.last and project.listing != "reported.json"]
    results = corpus.for_each(ordinary, judge_each)
    figure("blocked for a cost", f"{sum(results)} of {len(results)}")


def speed(projects):
    times = []
    for project in (project for project in projects if project.last):
        commits = [commit for commit in commits_of(project) if changes_code(project, commit)]
        for commit in commits[::-EVERY]:
            with project.at(commit):
                judged = project.gate("HEAD~1")
                plain = project.pytest().seconds  # second, so that its bytecode is cached
            if judged.decision.get("decision", "incomplete") == "incomplete":
                print(f"  {project.name} {commit}: left out, since the gate did not judge it\n{judged.verdict}")
                continue
            gate = judged.seconds
            print(f"  {project.name} {commit}: plain {plain:.1f} s, the gate {gate:.1f} s", flush=True)
            times.append((plain, gate))
    beyond = statistics.median(gate - 1.3 * plain for plain, gate in times)
    figure("median beyond 1.3 times plain pytest", f"{beyond:.1f} s", "8 s", beyond <= 8)
    within = sum(gate <= 2 * plain + 15 for plain, gate in times)
    figure("within twice its time and 15 s", f"{within} of {len(times)}", "90%", within >= 0.9 * len(times))


def verdict_of(judged):
    """The exit code, and each blocking cost with its causes."""
    costs = [cost for cost in judged.decision.get("costs", []) if cost["blocks"]]
    findings = {(cost["metric"], *sorted(cause["function"] for cause in cost["causes"])) for cost in costs}
    return judged.code, *sorted(findings)


def steady(projects):
    """`steady.json` lists the patches. Ten are real fixes in reverse, which have findings."""
    patches = json.loads(Path(__file__).with_name("steady.json").read_text(encoding="utf-8"))
    by_name = {project.name: project for project in projects}
    patches = [patch for patch in patches if patch["project"] in by_name]

    def judge(patch):
        project = by_name[patch["project"]]
        if patch.get("in_reverse"):
            fixes = {fix["commit"][:8]: fix for fix in (*project.growth_fixes, *project.speedups)}
            return project.in_reverse(patch["commit"], fixes[patch["commit"]]["arguments"])
        with project.at(patch["commit"]):
            return project.gate("HEAD~1")

    same = 0
    for patch in patches:
        verdicts = []
        for run in range(RUNS_OF_A_PATCH):
            with harness.load(run < BUSY_RUNS):
                judged = judge(patch)
            verdicts.append(verdict_of(judged))
            if judged.code and not patch.get("in_reverse"):
                print(judged.verdict)
        is_steady = len(set(verdicts)) == 1
        same += is_steady
        print(f"  {patch['project']} {patch['commit']}: {verdicts[0] if is_steady else verdicts}", flush=True)
    figure("the same verdict in all runs", f"{same} of {len(patches)}", "19 of 20", same >= 0.95 * len(patches))


if __name__ == "__main__":
    clones, benchmark, *names = sys.argv[1:]
    listed = [project for listing in COMMITS_IN for project in corpus.projects(Path(clones).resolve(), names, listing)]
    {"blocked": blocked, "speed": speed, "steady": steady}[benchmark](listed)
