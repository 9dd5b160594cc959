"""The gate beside widely used libraries and pytest plugins: it must agree with plain pytest, and leave the same files.

python -m tests.quality.neighbours CACHE [NAME ...] [--jobs 2] [--python 3.11] [--checkout FOLDER] [-- GATE OPTIONS]

Each neighbour of `neighbour_table.py` has a tiny project, which gets a harmless patch and a breaking one. Plain pytest
and the gate run on each, and the outcome of every test, the exit code and the files left are compared.

CACHE gets one environment with the latest release of every neighbour and a wheel of the plugin. Each run's output and
records are kept under CACHE/results. uv, PostgreSQL and Redis must be on PATH.
tests/gate/test_libraries_and_plugins.py runs a few of the neighbours in CI.
"""

import argparse
import contextlib
import json
import re
import shutil
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from packaging.utils import canonicalize_name

from . import environments, harness, servers
from .environments import Environment, Run, describe, differences, numbered
from .harness import figure, git
from .neighbour_table import DOUBLING, NEIGHBOURS

PATCHES = {"harmless": "(number + number)", "breaking": "number * 3"}
EXIT_CODES = {"harmless": 0, "breaking": 1}
STALLED_SECONDS = 60
"""The gate needs a few seconds for these projects. One that takes this long has waited for something in vain."""

ALWAYS_INSTALLED = {"pytest-maremark", "pytest-xdist", "hypothesis"}
"""Whoever installs the plugin has these."""
LIST_PLUGINS = """
import importlib.metadata, json
print(json.dumps({entry.name: entry.dist.name for entry in importlib.metadata.entry_points(group="pytest11")}))
"""
PYTESTS_OWN_REPORTS = {".pytest_cache/v/cache/lastfailed": '"[^"]+"'}


@dataclass
class Observation:
    """One run, and what it left. The sets hold lines of text."""

    run: Run
    outcomes: set[str]
    failed_tests: set[str]
    files: set[str]
    reports: set[str]


@dataclass
class Comparison:
    plain: Run
    gate: Run
    problems: list[str]


def installed_plugins(environment):
    """Returns each plugin's distribution, by the name that `-p no:NAME` takes."""
    run = environment.run(["-c", LIST_PLUGINS], environment.folder, {})
    return {plugin: canonicalize_name(distribution) for plugin, distribution in json.loads(run.output).items()}


def read_junit(file):
    """Returns a line for each test's outcome, and the ids of the tests that failed."""
    outcomes = []
    failed_tests = set()
    if file.exists():
        # The gate may add a suite of its own.
        for case in ElementTree.parse(file).findall("testsuite[@name='pytest']/testcase"):
            test = f"{case.get('classname')}.py::{case.get('name')}"
            parts = [part.tag for part in case]
            outcomes.append(f"{test} {' '.join(parts) or 'passed'}")
            if "failure" in parts:
                failed_tests.add(test)
    return numbered(outcomes), failed_tests


def is_certain_regression(finding):
    fails_only_on_patch = finding.get("patch", {}).get("fail") and not finding.get("parent", {}).get("fail")
    return finding["reason"] == "regression" and fails_only_on_patch and not finding["patch"].get("pass")


def problems_of(patch, plain, gate):
    expected = EXIT_CODES[patch]
    if plain.run.code != expected or not plain.outcomes:
        return [f"the benchmark's own project is at fault: pytest exits with {plain.run.code}: {plain.run.last_line}"]

    problems = gate.run.faults(plain.run)
    if gate.run.code != expected:
        problems.append(f"exit code {gate.run.code}: {gate.run.headline}")
    if gate.run.seconds > STALLED_SECONDS:
        problems.append(f"the gate stalled: it took {gate.run.seconds:.0f} s")
    named = set()
    for finding in gate.run.blocking_findings():
        if finding["id"] in plain.failed_tests and is_certain_regression(finding):
            named.add(finding["id"])
        else:
            problems.append(
                f"blocks: {describe(finding)}; patch {finding.get('patch')}, parent {finding.get('parent')}"
            )
    for test in sorted(plain.failed_tests - named):
        problems.append(f"{test} is not named as a regression that fails on every run")
    problems += differences("outcomes", plain.outcomes, gate.outcomes)
    problems += differences("files", plain.files, gate.files)
    problems += differences("reports", plain.reports, gate.reports)
    return problems


class Project:
    """A repository with the code and tests of some neighbours. Its one commit is the parent."""

    def __init__(self, root, neighbours, environment, variables):
        self.root = root
        self.neighbours = neighbours
        self.environment = environment
        self.variables = variables
        self.arguments = []
        self.reports = dict(PYTESTS_OWN_REPORTS)
        files = {"pytest.ini": self._settings(), ".gitignore": "__pycache__/\n"}
        for neighbour in neighbours:
            self.arguments += neighbour.arguments
            self.reports |= neighbour.reports
            files[f"{neighbour.module}.py"] = textwrap.dedent(neighbour.code)
            tests = textwrap.dedent(neighbour.tests)
            files[f"test_{neighbour.module}.py"] = f"import {neighbour.module} as app\n{tests}"
            for name, text in neighbour.files.items():
                files[name] = textwrap.dedent(text).lstrip()
        harness.commit(root, files)

    def _settings(self):
        # Plugins load by themselves, as they do for a user. Those of the other neighbours are switched off.
        wanted = set(ALWAYS_INSTALLED)
        for neighbour in self.neighbours:
            wanted.update(neighbour.requirements)
        switches = []
        for plugin, distribution in installed_plugins(self.environment).items():
            if distribution not in wanted:
                switches.append(f"-p no:{plugin}")
        lines = ["[pytest]", "pythonpath = .", f"addopts = {' '.join(switches)}"]
        lines += [neighbour.settings for neighbour in self.neighbours]
        return "\n".join(lines) + "\n"

    def _start_afresh(self, patch):
        git(self.root, "reset", "--quiet", "--hard")
        git(self.root, "clean", "--quiet", "--force", "-d", "-x")
        if any(neighbour.remembers_last_run for neighbour in self.neighbours):
            self.environment.pytest(self.arguments, self.root, self.variables)
        for neighbour in self.neighbours:
            code = textwrap.dedent(neighbour.code)
            assert code.count(DOUBLING) == 1, neighbour.name
            harness.write(self.root, {f"{neighbour.module}.py": code.replace(DOUBLING, PATCHES[patch])})

    def _observe(self, run, junit):
        outcomes, failed_tests = read_junit(junit)
        files = [environments.UUID.sub("<uuid>", line) for line in environments.files_left(self.root)]
        reports = []
        for glob, pattern in self.reports.items():
            for file in self.root.glob(glob):
                for part in re.findall(pattern, file.read_text(encoding="utf-8")):
                    reports.append(f"{glob}: {part}")
        return Observation(run, outcomes, failed_tests, numbered(files), numbered(reports))

    def compare(self, patch, results, gate_options=()):
        """Runs plain pytest and the gate on the patch of this name, and keeps their outputs in the folder `results`."""
        self._start_afresh(patch)
        junit = results / "pytest.xml"
        run = self.environment.pytest([*self.arguments, f"--junitxml={junit}"], self.root, self.variables)
        plain = self._observe(run, junit)

        self._start_afresh(patch)
        junit = results / "gate.xml"
        arguments = [*self.arguments, f"--junitxml={junit}", *gate_options]
        run = self.environment.gate(arguments, self.root, self.variables, against="main", records=results / "records")
        gate = self._observe(run, junit)

        harness.write(results, {"pytest.txt": plain.run.output, "gate.txt": gate.run.output})
        return Comparison(plain.run, gate.run, problems_of(patch, plain, gate))


def judge(neighbour, environment, variables, results, gate_options):
    """Prints what happened on both patches, and returns whether the gate agreed with plain pytest."""
    shutil.rmtree(results, ignore_errors=True)
    summary = f"{neighbour.name:22}"
    problems = []
    notes = []
    with harness.folder() as folder:
        project = Project(folder / "project", [neighbour], environment, variables)
        for patch in PATCHES:
            comparison = project.compare(patch, results / patch, gate_options)
            summary += f"  {patch}: pytest {comparison.plain.seconds:4.1f} s, gate {comparison.gate.seconds:4.1f} s"
            problems += [f"    {patch}: {problem}" for problem in comparison.problems]
            # This is no disagreement with plain pytest, but it shows a neighbour that blinds the search of costs.
            notes += [f"    {patch}, note: {line}" for line in comparison.gate.unweighed()]
    summary += "  DIFFERS" if problems else "  same"
    # One call, so that the lines of two jobs do not mix.
    print("\n".join([summary, *problems, *notes]), flush=True)
    return not problems


def prepare_environment(cache, python_version, checkout):
    environment = Environment.create(cache / f"env-neighbours-{python_version}", python_version)
    requirements = []
    for neighbour in NEIGHBOURS.values():
        requirements += neighbour.requirements
    environment.install(*requirements)
    with harness.folder() as folder:
        environment.install_plugin(environments.build_wheel(checkout, folder))
    return environment


@contextlib.contextmanager
def servers_for(neighbours):
    """Yields the environment variables by which the projects find them."""
    needed = {neighbour.server for neighbour in neighbours}
    variables = {}
    with contextlib.ExitStack() as stack:
        if "postgres" in needed:
            variables["POSTGRES_URL"] = stack.enter_context(servers.postgres()).url("postgres")
        if "redis" in needed:
            variables["REDIS_URL"] = stack.enter_context(servers.redis())
        yield variables


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(NEIGHBOURS)}")
    parser.add_argument("--jobs", type=int, default=2, help="how many neighbours are tried at once")
    parser.add_argument("--python", default="3.11", help="its version; from 3.12 on the gate watches by other means")
    parser.add_argument("--checkout", type=Path, default=environments.THIS_CHECKOUT, help="of the plugin to judge")
    options, gate_options = harness.own_and_pytests_arguments(parser)
    for name in options.names:
        if name not in NEIGHBOURS:
            parser.error(f"there is no neighbour named {name}")

    began = time.perf_counter()
    cache = options.cache.resolve()
    chosen = [NEIGHBOURS[name] for name in options.names or NEIGHBOURS]
    environment = prepare_environment(cache, options.python, options.checkout)
    with servers_for(chosen) as variables, ThreadPoolExecutor(options.jobs) as pool:

        def agrees(neighbour):
            results = cache / "results" / "neighbours" / neighbour.name
            return judge(neighbour, environment, variables, results, gate_options)

        agreed = sum(pool.map(agrees, chosen))
    figure("neighbours beside which the gate agrees with plain pytest", f"{agreed} of {len(chosen)}")
    figure("time", f"{time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main()
