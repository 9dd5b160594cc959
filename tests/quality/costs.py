"""The search of costs on published projects that have no benchmark. `corpus.py` says what CLONES must hold.

python -m tests.quality.costs CLONES BENCHMARK [PROJECT ...]

BENCHMARK is slowdowns, speedups, eager_loads, queryguard, leaks, peaks, develop, held_out or growth.
"""

import json
import os
import random
import re
import sys
from pathlib import Path

from . import corpus, growing, harness, plants
from .corpus import for_each, show
from .harness import figure, git

SEED = int(os.environ.get("SEED", "1"))
_LEAST_SECONDS = 2e-3
"""Of one call from a test, under the profiler, which about triples it. Three times the true time is then 1 ms more."""
_LEAST_SHARE = 0.05
"""Of that call. A function with less would have to become hundreds of times slower."""


def _functions_of(project):
    """Returns those that the tests run, in a random order, each with its path, name, line, share, calls and test."""
    with harness.folder() as folder:
        (folder / "plants.py").write_text(Path(plants.__file__).read_text(encoding="utf-8"), encoding="utf-8")
        variables = {"FUNCTIONS_FILE": str(folder / "found"), "PYTHONPATH": str(folder)}
        variables["LEAST_SECONDS"] = str(_LEAST_SECONDS)
        project.pytest("-p", "plants", variables=variables)
        seen = json.loads((folder / "found").read_text(encoding="utf-8"))
    found = [
        (*key.split("::")[:2], int(key.split("::")[2]), share, calls, test)
        for key, (share, calls, recurses, test) in sorted(seen.items())
        if key.startswith(tuple(project.code)) and "test" not in key.partition("::")[0] and not recurses
    ]
    random.Random(SEED).shuffle(found)
    return found


def _edit(project, edits):
    """Each is a function and its template. The last lines go first, so that the others stay where they are."""
    for (path, _, line, *_), template in sorted(edits, key=lambda edit: -edit[0][2]):
        file = project.root / path
        file.write_text(plants.around(file.read_text(encoding="utf-8"), line, template), encoding="utf-8")


def _is_past_the_limit(project, function, template):
    """Without the gate: whether the function's test takes twice as long with the plant, and 1 ms more."""

    def seconds():
        with harness.folder() as folder:
            (folder / "repeats.py").write_text(plants.REPEATING, encoding="utf-8")
            run = project.pytest("-p", "repeats", arguments=[function[5]], variables={"PYTHONPATH": str(folder)})
        return min(map(float, re.findall(r"its call took (\S+)", run.output)))

    with project.at(project.head or project.last):
        before = seconds()
        _edit(project, [(function, template)])
        after = seconds()
    return after >= 2 * before and after - before >= 1e-3


def _plant(project, count, is_fit, templates, metric, before=None):
    """Three other functions get a neutral edit each time. Yields whether it blocks, and whether the cause is right."""
    with project.at(project.head or project.last):
        functions = _functions_of(project)
    for number, function in enumerate([function for function in functions if is_fit(*function[3:5])][:count]):
        template = templates[number % len(templates)](function[3])
        if metric == "time" and not _is_past_the_limit(project, function, template):
            print(f"  left out, as below the limit: {project.name}: {function[1]}", flush=True)
            continue
        others = random.Random(number).sample([other for other in functions if other != function], 3)
        with project.at(project.head or project.last):
            if before:
                _edit(project, [(function, before)])
                project.commit()
                git(project.root, "restore", "--source", "HEAD^", "--", function[0])
            _edit(
                project,
                [
                    (function, template),
                    *((other, plants.NEUTRAL) for other in others),
                ],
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
    """One function, however deep, becomes so slow that a call from some test takes 3, 5 or 10 times as long."""
    templates = [lambda share, factor=factor: plants.slower(1 + (factor - 1) / share) for factor in (3, 5, 10)]
    chosen = [project for project in projects if project.last]
    results = for_each(
        chosen, lambda project: _plant(project, 6, lambda share, _: share > _LEAST_SHARE, templates, "time")
    )
    _count("slowdowns of 3, 5 and 10 times", results, 0.9)


def _applications(projects):
    return [project for project in projects if project.head]


def leaks(projects):
    templates = [lambda _, size=size: plants.leaking(size) for size in (200, 2000)]
    results = for_each(_applications(projects), lambda project: _plant(project, 2, lambda *_: True, templates, "leak"))
    _count("leaks", results, 0.9)


def peaks(projects):
    before, templates = plants.with_buffers(1), [lambda _: plants.with_buffers(2)]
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


if __name__ == "__main__":
    clones, benchmark, *names = sys.argv[1:]
    globals()[benchmark](corpus.projects(Path(clones).resolve(), names))
