"""A user's project in a real git repository, with pytest and maremark run as real processes."""

import contextlib
import io
import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from pytest_maremark.cli.main import main

MAREMARK_PLUGIN, HYPOTHESIS, XDIST = "pytest_maremark.plugin.entry", "_hypothesis_pytestplugin", "xdist.plugin"
BASE_PLUGINS = f"{MAREMARK_PLUGIN},{HYPOTHESIS},{XDIST}"
QUICK = "--maremark-protocol=quick"
NO_TESTS = "--maremark-tests=off"
# Over at once on any machine, so a failed test gets just the repeats that no budget limits.
FEWEST_REPEATS = "--maremark-rerun-budget=0.000000001"

# The start of child_setup.py, a plugin that each pytest process of a project loads first.
# Collections among pytest's own objects are a sixth of a short process's time.
SETUP = """
import gc, sys
gc.freeze()
gc.set_threshold(50_000)
CONTROLLING = ("--maremark-against=main", "--maremark-history=")
"""

# Time passes only when the code under test says so, with seeded noise. As a conftest.py, this makes
# every verdict exact and independent of the machine, in worker processes too.
FAKE_CLOCK = """
import builtins
import random

from pytest_maremark import system
from pytest_maremark.benchmarks.study import runners
from pytest_maremark.measuring.timing import probing, timer

now, noise = [0], random.Random(0)

def spend(microseconds):
    now[0] += int(microseconds * 1000 * noise.gauss(1, 0.002))

class Clocks:
    wall_ns = staticmethod(lambda: now[0])
    thread_ns = staticmethod(lambda: 0)

class System:
    Clocks = Clocks
    helper_cpu_ns = staticmethod(lambda: 0)
    notice_helpers = staticmethod(lambda: None)
    def __getattr__(self, name): return getattr(system, name)

builtins.spend = spend
probing.system = runners.system = timer.system = System()
probing.PROBE_S = 0
timer.GARBAGE_ALLOWANCE = 10**9
timer.Preemption.within = lambda self, elapsed: 0
"""


@dataclass
class Result:
    code: int
    output: str
    record: Path | None = None
    decision: dict | None = None

    def lines(self, kind=None):
        return read_lines(self.record, kind)

    @property
    def parent(self):
        """The other record of a gate run."""
        return Result(self.code, self.output, self.record.with_name("parent.jsonl"))

    def reasons(self):
        """By short name, for every finding of the decision."""
        findings = [one for kind in ("properties", "benchmarks", "tests", "suite") for one in self.decision[kind]]
        return {
            f"{one['id'].split('::', 1)[-1]} {one.get('implementation') or ''}".strip(): one["reason"]
            for one in findings
        }

    def statuses(self):
        return {line["case"].split("::", 1)[1]: line["status"] for line in self.lines("benchmark")}

    def seeds(self, status):
        found = {}
        for line in self.lines("property"):
            if line["status"] == status:
                found.setdefault(line["property_id"].split("::", 1)[1], []).append(line["seed"])
        return {name: sorted(seeds) for name, seeds in found.items()}

    def verdicts(self):
        out = self.record.with_suffix(".report.json")
        assert cli("report", self.record, out).code == 0
        return {
            (one["case"].split("::", 1)[1], one["implementation"]): one["verdict"]
            for one in json.loads(out.read_text())["comparisons"]
        }


def read_lines(path, kind=None):
    lines = map(json.loads, Path(path).read_text(encoding="utf-8").splitlines())
    return [line for line in lines if kind in (None, line["type"])]


def cli(*args):
    """The `maremark` command, in this process."""
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        code = main([str(argument) for argument in args])
    output.seek(0)
    return Result(code, output.read())


class Project:
    def __init__(self, pytester, path, outputs):
        self.pytester, self.path, self.outputs = pytester, path, outputs
        self.runs = 0
        self.gate_options = []
        self.costs = "off"
        self.differences = "off"
        self.plugins = BASE_PLUGINS
        self.plugin_folder = None

    @classmethod
    def create(cls, pytester, monkeypatch):
        of_ci = [name for name in os.environ if name.startswith(("GITHUB_", "CI_"))]
        for name in ("CI", "PYTHONHASHSEED", "PYTHONDONTWRITEBYTECODE", "PYTEST_XDIST_WORKER", *of_ci):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        monkeypatch.setenv("PYTEST_PLUGINS", BASE_PLUGINS)
        monkeypatch.setenv("COLUMNS", "200")
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
        for who in ("AUTHOR", "COMMITTER"):
            monkeypatch.setenv(f"GIT_{who}_NAME", "test")
            monkeypatch.setenv(f"GIT_{who}_EMAIL", "test@example.com")
        project = cls(pytester, pytester.mkdir("project"), pytester.mkdir("outputs"))
        monkeypatch.setenv("TMPDIR", str(pytester.mkdir("tmp")))
        monkeypatch.setenv("XDG_CACHE_HOME", str(pytester.mkdir("cache")))
        monkeypatch.chdir(project.path)
        project.git("init", "-q", "-b", "main")
        project.write({"pytest.ini": "[pytest]\npythonpath = .\n", ".gitignore": "__pycache__/\n.hypothesis/\n"})
        project.plugins, project.plugin_folder = f"child_setup,{BASE_PLUGINS}", pytester.mkdir("plugins")
        project.add_to_setup(SETUP)
        return project

    def load_few_plugins(self, *others):
        """A run of the gate starts many processes, so each loads only the setup, our plugin and these others."""
        self.plugins = ",".join(["child_setup", MAREMARK_PLUGIN, *others])

    def add_to_setup(self, source):
        """Adds code for every pytest process to run as it starts."""
        with (self.plugin_folder / "child_setup.py").open("a", encoding="utf-8") as file:
            print(textwrap.dedent(source), file=file)

    def add_to_controller(self, source):
        """Adds code for the first process of a history, or of a gate against `main`. Other refs do not run it."""
        body = textwrap.indent(textwrap.dedent(source), "    ")
        self.add_to_setup(f"if any(word.startswith(CONTROLLING) for word in sys.orig_argv):\n{body}")

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            self.save(name, textwrap.dedent(text).lstrip("\n"))

    def edit(self, name, old, new):
        text = (self.path / name).read_text(encoding="utf-8")
        assert old in text
        self.save(name, text.replace(old, new))

    def save(self, name, text):
        file = self.path / name
        file.write_text(text, encoding="utf-8")
        # An edit of the same size within one second would meet stale bytecode.
        for cached in file.parent.glob(f"__pycache__/{file.stem}.*"):
            cached.unlink()

    def configure(self, text):
        self.write({"pytest.ini": f"[pytest]\npythonpath = .\n{text}\n"})

    def git(self, *args, cwd=None):
        return subprocess.run(
            ["git", *map(str, args)], cwd=cwd or self.path, check=True, capture_output=True, text=True
        ).stdout.strip()

    def commit(self, files=None, subject="change"):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def start(self, *args, cwd=None, env=None, plugins="", **options):
        variables = {**os.environ, **(env or {})}
        variables["PYTEST_PLUGINS"] = f"{self.plugins},{plugins}".strip(",")
        if self.plugin_folder:
            folders = variables.get("PYTHONPATH"), str(self.plugin_folder)
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "pytest", *map(str, args)],
            cwd=cwd or self.path,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            **options,
        )

    def pytest(self, *args, **options):
        process = self.start(*args, **options)
        output = process.communicate(timeout=240)[0]
        print(output)
        assert "INTERNALERROR" not in output
        return Result(process.returncode, output)

    def shell(self, script, variables):
        """A step of a CI job, with this environment's programs first on the path."""
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return subprocess.call(["bash", "-ec", script], cwd=self.path, env={**os.environ, **variables, "PATH": path})

    def fresh(self, suffix=""):
        self.runs += 1
        return self.outputs / f"{self.runs}{suffix}"

    def record(self, *args, **options):
        path = self.fresh(".jsonl")
        result = self.pytest("--maremark", f"--maremark-out={path}", QUICK, *args, **options)
        result.record = path
        return result

    def against(self, *args, ref="main", explain=False, **options):
        folder = self.fresh()
        args = (f"--maremark-costs={self.costs}", f"--maremark-differences={self.differences}", *args)
        args = args if explain else (*args, "--maremark-explain=off")
        result = self.pytest(
            f"--maremark-against={ref}", f"--maremark-out={folder}", QUICK, *self.gate_options, *args, **options
        )
        result.record = folder / "patch.jsonl"
        if (folder / "decision.json").exists():
            result.decision = json.loads((folder / "decision.json").read_text())
        return result

    def history(self, span, *args, **options):
        folder, args = (
            self.outputs / "history",
            (f"--maremark-costs={self.costs}", f"--maremark-differences={self.differences}", *args),
        )
        result = self.pytest(f"--maremark-history={span}", f"--maremark-out={folder}", QUICK, *args, **options)
        result.record = folder / "history.json"
        result.decision = json.loads(result.record.read_text()) if result.record.exists() else None
        return result

    def freeze(self, parent, patch, *args):
        path = self.fresh(".decision.json")
        result = cli(
            "freeze", getattr(parent, "record", parent), getattr(patch, "record", patch), "--decision", path, *args
        )
        print(result.output)
        result.record = path
        result.decision = json.loads(path.read_text()) if path.exists() else None
        return result

    def untouched_state(self):
        """All that a gate run must leave as it found it."""
        questions = (["status", "--porcelain"], ["diff"], ["diff", "--cached"], ["stash", "list"], ["for-each-ref"])
        return [self.git(*question) for question in (*questions, ["worktree", "list"], ["rev-parse", "HEAD"])]

    def leftovers(self, started_in=None):
        """Temporary folders and processes of this project's runs."""
        temporary = os.environ["TMPDIR"]
        found = [str(path) for path in Path(temporary).glob("maremark-*")]
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if str(started_in or temporary) in os.readlink(process / "cwd") and int(process.name) != os.getpid():
                    found.append((process / "cmdline").read_text())
        return found


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
