"""Published projects that have no benchmark, as `corpus.json` lists them, and the gate on a clone of each.

CLONES is a folder with a clone of each project under its name, and beside it `env-NAME`, in which it is installed.
The settings module `linkding_quick` lies in that project's environment. It takes the project's own settings for tests,
and makes them quick, as with MD5 for passwords. django-organizations needs Django 5.0 for all of its commits.
"""

import contextlib
import fcntl
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from . import harness
from .harness import git

LANES = int(os.environ.get("LANES", "1"))
"""How many projects run at once. More than one makes the machine busy."""


class Judged(NamedTuple):
    code: int
    seconds: float
    decision: dict
    output: str

    def costs(self, *metrics, blocking=True):
        found = (cost for cost in self.decision.get("costs", []) if cost["reason"] == "costs_more")
        return [cost for cost in found if (cost["blocks"] or not blocking) and cost["metric"] in metrics]

    @property
    def verdict(self):
        lines = self.output.partition("\ncontract:")[0].splitlines()
        headlines = ("ACCEPT", "REJECT", "NEEDS REVIEW", "ALREADY FAILING", "INCOMPLETE")
        start = next(
            (number for number, line in enumerate(lines) if line.startswith(headlines)), max(0, len(lines) - 9)
        )
        noise = ("reproduce:", "maremark sign", "worth paying", "To paste into")
        kept = (line for line in lines[start:] if line.strip() and not any(text in line for text in noise))
        return "\n".join(f"      {' '.join(line.split())[:230]}" for line in list(kept)[:12])


@dataclass
class Project:
    name: str
    clones: Path
    listing: str
    repository: str
    code: list = field(default_factory=list)
    options: list = field(default_factory=list)
    arguments: list = field(default_factory=list)
    environment: dict = field(default_factory=dict)
    head: str = ""
    last: str = ""
    speedups: list = field(default_factory=list)
    growth_fixes: list = field(default_factory=list)
    eager_loads: list = field(default_factory=list)
    mistakes: list = field(default_factory=list)
    # The rest describes a regression that users reported, which `last` made.
    half: str = ""
    kind: str = ""
    summary: str = ""
    culprits: list = field(default_factory=list)
    python: str = ""
    packages: str = ""

    @property
    def root(self):
        return self.clones / self.name

    @contextlib.contextmanager
    def at(self, commit):
        """Whatever is changed meanwhile is taken back."""
        with (self.clones / f"{self.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # another benchmark may want this clone
            before = git(self.root, "rev-parse", "HEAD").strip()
            assert not git(self.root, "status", "--porcelain", "--untracked-files=no"), f"{self.name} has edits"
            git(self.root, "checkout", "-q", "--detach", commit)
            try:
                yield
            finally:
                git(self.root, "reset", "-q", "--hard")
                git(self.root, "checkout", "-q", "--detach", before)

    def commit(self):
        git(self.root, "-c", "user.name=quality", "-c", "user.email=quality@example.com", "commit", "-qnam", "parent")

    def pytest(self, *words, arguments=None, variables=None, environment_name=None):
        environment = {
            **harness.ENVIRONMENT,
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "",
            **self.environment,
            **(variables or {}),
        }
        command = [self.clones / f"env-{environment_name or self.name}" / "bin" / "pytest", "-q", *self.options, *words]
        began = time.perf_counter()
        run = subprocess.run(
            [*command, *(self.arguments if arguments is None else arguments)],
            cwd=self.root,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
        )
        return Judged(run.returncode, time.perf_counter() - began, {}, run.stdout)

    def gate(self, against="HEAD", *words, arguments=None):
        with harness.folder() as out:
            run = self.pytest(f"--maremark-against={against}", f"--maremark-out={out}", *words, arguments=arguments)
            file = out / "decision.json"
            return run._replace(decision=json.loads(file.read_text(encoding="utf-8")) if file.exists() else {})

    def in_reverse(self, commit, arguments):
        """The parent is the commit's code, and the patch the code before it. Both have the tests from before it."""
        with self.at(f"{commit}^"):
            changed = git(self.root, "diff", "--name-only", "--no-renames", "HEAD", commit, "--", *self.code).split()
            git(self.root, "restore", "--source", commit, "--staged", "--worktree", "--", *changed)
            self.commit()
            git(self.root, "restore", "--source", "HEAD^", "--staged", "--worktree", "--", *changed)
            return self.gate(arguments=[*self.arguments, *arguments])


def projects(clones, names=(), listing="corpus.json"):
    listed = json.loads(Path(__file__).with_name(listing).read_text(encoding="utf-8"))
    return [Project(name, clones, listing, **fields) for name, fields in listed.items() if name in names or not names]


def for_each(chosen, work):
    """Returns all that `work` yields for each project."""
    with ThreadPoolExecutor(LANES) as pool:
        return [result for results in pool.map(lambda project: list(work(project)), chosen) for result in results]


def show(label, is_right, judged):
    mark = "ok    " if is_right else "MISSED"
    print(f"  {mark} {label}, exit {judged.code} in {judged.seconds:.1f} s\n{judged.verdict}", flush=True)
    return is_right
