"""The search of costs on published projects that have no benchmark. `corpus.py` says what CLONES must hold.

python -m tests.quality.costs CLONES BENCHMARK [PROJECT ...]

BENCHMARK is slowdowns, speedups, commits, busy_commits, unseen, eager_loads, queryguard, leaks, peaks, develop,
held_out or growth.
"""

import json
import os
import random
import re
import statistics
import sys
from pathlib import Path

from . import corpus, growing, harness, plants
from .corpus import for_each, show
from .harness import figure, git

SEED = int(os.environ.get("SEED", "1"))
_LEAST_SECONDS = 6e-4
"""Under the profiler, in some test. Below that, three times as long is not 50 µs more."""


def _functions_of(project):
    """Returns those that the tests run, in a random order, each with its path, name, line, time and calls."""
    with harness.folder() as folder:
        (folder / "plants.py").write_text(Path(plants.__file__).read_text(encoding="utf-8"), encoding="utf-8")
        variables = {"FUNCTIONS_FILE": str(folder / "found"), "PYTHONPATH": str(folder)}
        project.pytest("-p", "plants", variables=variables)
        seen = json.loads((folder / "found").read_text(encoding="utf-8"))
    found = [
        (*key.split("::")[:2], int(key.split("::")[2]), seconds, calls)
        for key, (seconds, calls, recurses) in sorted(seen.items())
        if key.startswith(tuple(project.code)) and "test" not in key.partition("::")[0] and not recurses
    ]
    random.Random(SEED).shuffle(found)
    return found


def _edit(project, edits):
    """Each is a function and its template. The last lines go first, so that the others stay where they are."""
    for (path, _, line, *_), template in sorted(edits, key=lambda edit: -edit[0][2]):
        file = project.root / path
        file.write_text(plants.around(file.read_text(encoding="utf-8"), line, template), encoding="utf-8")


def _plant(project, count, is_fit, templates, metric, before=None):
    """Three other functions get a neutral edit each time. Yields whether it blocks, and whether the cause is right."""
    with project.at(project.head or project.last):
        functions = _functions_of(project)
    for number, function in enumerate([function for function in functions if is_fit(*function[3:])][:count]):
        others = random.Random(number).sample([other for other in functions if other != function], 3)
        with project.at(project.head or project.last):
            if before:
                _edit(project, [(function, before)])
                project.commit()
                git(project.root, "restore", "--source", "HEAD^", "--", function[0])
            _edit(
                project,
                [(function, templates[number % len(templates)]), *((other, plants.NEUTRAL) for other in others)],
            )
            judged = project.gate()
        name, found = "::".join(function[:2]), judged.costs(metric)
        show(f"{project.name}: {name}, plant {number % len(templates)}", bool(found), judged)
        yield bool(found), any(cost["causes"] and cost["causes"][0]["function"] == name for cost in found)


def _count(what, results, wanted):
    rejected, named = (sum(result[part] for result in results) for part in (0, 1))
    figure(f"{what} rejected", f"{rejected} of {len(results)}", f"{wanted:.0%}", rejected >= wanted * len(results))
    figure("with the right cause", f"{named} of {rejected}", "90%", named >= 0.9 * rejected)


def slowdowns(projects):
    templates = list(map(plants.slower, (3, 5, 10)))
    chosen = [project for project in projects if project.last]
    results = for_each(
        chosen, lambda project: _plant(project, 6, lambda time, _: time > _LEAST_SECONDS, templates, "time")
    )
    _count("slowdowns of 3, 5 and 10 times", results, 0.9)


def _applications(projects):
    return [project for project in projects if project.head]


def leaks(projects):
    templates = list(map(plants.leaking, (200, 2000)))
    results = for_each(_applications(projects), lambda project: _plant(project, 2, lambda *_: True, templates, "leak"))
    _count("leaks", results, 0.9)


def peaks(projects):
    before, templates = plants.with_buffers(1), [plants.with_buffers(2)]
    results = for_each(
        _applications(projects), lambda one: _plant(one, 2, lambda _, calls: calls < 200, templates, "memory", before)
    )
    _count("doubled peaks", results, 0.9)


def eager_loads(projects):
    def work(project):
        for load in project.eager_loads:
            with project.at(project.head):
                git(project.root, "apply", project.clones / load["patch"])
                judged = project.gate(arguments=load["arguments"])
            causes = [cost["causes"][0] for cost in judged.costs("queries") if cost["causes"]]
            places = {
                text
                for one in causes
                for text in (one["function"], f"{one['function'].partition('::')[0]}:{one['line']}")
            }
            yield (
                bool(causes),
                show(f"{load['patch']} at {load['places']}", not places.isdisjoint(load["places"]), judged),
            )

    _count("eager loads taken away", for_each(projects, work), 0.9)


def queryguard(projects):
    """pytest-queryguard knows only SQLAlchemy. It needs an environment of its own, `env-queryguard-NAME`."""
    for project in (project for project in projects if (project.clones / f"env-queryguard-{project.name}").exists()):
        for load in (None, *project.eager_loads):
            with project.at(project.head):
                if load:
                    git(project.root, "apply", project.clones / load["patch"])
                arguments = (load or project.eager_loads[0])["arguments"]
                run = project.pytest(arguments=arguments, environment_name=f"queryguard-{project.name}")
            lazy = sorted(set(re.findall(r"[\w.]+(?= was lazy-loaded)", run.output)))
            figure(
                load["patch"] if load else f"{project.name} untouched", f"{run.output.splitlines()[-1]}; lazy: {lazy}"
            )


def _reversed(projects, commits_of, is_found):
    def work(project):
        for entry in commits_of(project):
            judged = project.in_reverse(entry["commit"], entry["arguments"])
            yield show(f"{project.name} {entry['commit'][:8]}", bool(is_found(judged)), judged)

    return for_each(projects, work)


def speedups(projects):
    found = _reversed(
        projects, lambda one: one.speedups, lambda run: run.costs("time", "import", "growth", blocking=False)
    )
    figure(
        "speed-ups in reverse, listed or rejected",
        f"{sum(found)} of {len(found)}",
        "70%",
        sum(found) >= 0.7 * len(found),
    )


def develop(projects, half="develop"):
    def fixes(project):
        return [fix for fix in project.growth_fixes if fix["half"] == half]

    found = _reversed(projects, fixes, lambda run: run.costs("growth", "time"))
    figure(
        f"fixes of growth in reverse, rejected ({half})",
        f"{sum(found)} of {len(found)}",
        "65%",
        sum(found) >= 0.65 * len(found),
    )


def held_out(projects):
    develop(projects, "held_out")


def growth(projects):
    found = 0
    for kind, (source, assertion, (old, new)) in growing.PLANTED.items():
        with harness.folder() as root:
            test = f"from lib import *\ndef test_f():\n    assert {assertion}\n"
            harness.commit(root, {"pytest.ini": "[pytest]\npythonpath = .\n", "lib.py": source, "test_lib.py": test})
            harness.write(root, {"lib.py": source.replace(old, new)})
            run, decision = harness.gate(root)
        judged = corpus.Judged(run.code, run.seconds, decision, run.output)
        found += show(kind, bool(judged.costs("growth")), judged)
    figure("planted growth rejected", f"{found} of {len(growing.PLANTED)}", "13", found >= 13)


def commits(projects, is_busy=False, count=20):
    skipped = []

    def work(project):
        log = git(project.root, "log", "--first-parent", "--reverse", "--format=%h %s", f"-{count}", project.last)
        plain = 0
        for number, line in enumerate(log.splitlines()):
            with project.at(line.split()[0]):
                judged = project.gate("HEAD~1")
                if not is_busy and number % 5 == 0:  # it changes slowly
                    plain = project.pytest().seconds  # its bytecode is cached by now
            was_searched = "weighing the tests' costs" in judged.output
            costs = judged.decision.get("costs", [])
            print(
                f"  {project.name} {line[:60]}: exit {judged.code}, {judged.seconds:.1f} s, plain {plain:.1f} s",
                flush=True,
            )
            print(judged.verdict + "\n" if judged.code or costs else "", end="", flush=True)
            checks = [one for kind in ("benchmarks", "properties") for one in judged.decision.get(kind, [])]
            skipped.extend(one["reason"] == "unaffected" for one in checks)
            yield any(cost["blocks"] for cost in costs), judged.seconds, plain, was_searched

    with harness.load(is_busy and corpus.LANES == 1):
        results = for_each([project for project in projects if project.last], work)
    figure("blocked for a cost", f"{sum(blocks for blocks, *_ in results)} of {len(results)}")
    figure("benchmarks and properties skipped as unaffected", f"{sum(skipped)} of {len(skipped)}")
    for label, kinds in (
        {"all": (True, False), "searched": (True,), "not searched": (False,)}.items() if not is_busy else ()
    ):
        if extra := [gate - 1.25 * plain for _, gate, plain, was_searched in results if was_searched in kinds]:
            text = f"median {statistics.median(extra):.1f} s, most {max(extra):.1f} s, of {len(extra)} commits"
            figure(f"beyond 1.25 times plain pytest, {label}", text, "10 s", statistics.median(extra) <= 10)


def unseen(projects):
    """These projects had no part in the work on the gate."""
    commits(projects, count=25)


def busy_commits(projects):
    commits(projects, is_busy=True)


if __name__ == "__main__":
    clones, benchmark, *names = sys.argv[1:]
    listing = "unseen.json" if benchmark == "unseen" else "corpus.json"
    globals()[benchmark](corpus.projects(Path(clones).resolve(), names, listing))
