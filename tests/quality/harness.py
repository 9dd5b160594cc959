"""What the quality benchmarks share: a scratch repository, a busy core, and a way to print figures."""

import ast
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

# As a user would have it: bytecode is cached, and only the tool under test is loaded beside Hypothesis and xdist.
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if name not in ("PYTHONDONTWRITEBYTECODE", "CI")},
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}
COMMON = "_hypothesis_pytestplugin,xdist.plugin"
OURS = f"{COMMON},pytest_maremark.plugin.entry"
THEIRS = f"{COMMON},pytest_benchmark.plugin"
THEIR_LIMIT = 1.05
"""As `--benchmark-compare-fail=median:5%` judges."""

# The peak of the pytest process itself, without its workers. getrusage would count the process that started it.
_WITH_PEAK = """
import atexit, sys, pytest
atexit.register(lambda: print("peak_kb", open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]))
sys.exit(pytest.main(sys.argv[1:]))
"""


class Run(NamedTuple):
    code: int
    output: str
    seconds: float
    stamps: dict[str, float]
    """When each line was printed."""

    @property
    def peak_mb(self):
        return int(self.output.rpartition("peak_kb")[2]) / 1024


@contextlib.contextmanager
def folder():
    with tempfile.TemporaryDirectory(prefix="quality-") as name:
        yield Path(name)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
        for cached in (root / name).parent.glob(f"__pycache__/{Path(name).stem}.*"):
            cached.unlink()


def with_neutral_edit(source, name=None):
    """The module's last function, or the one named, gets a statement that the compiler drops."""
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    last = max((node for node in functions if name in (None, node.name)), key=lambda node: node.lineno).body[-1]
    lines = source.splitlines(keepends=True)
    lines.insert(last.end_lineno, lines[last.lineno - 1][: last.col_offset] + "assert True\n")
    return "".join(lines)


def commit(root, files):
    write(root, {".gitignore": "__pycache__/\n.benchmarks/\n*.json\n!asv.conf.json\n", **files})
    git(root, "-c", "init.defaultBranch=main", "init", "-q")
    git(root, "add", "-A")
    git(
        root,
        "-c",
        "user.name=quality",
        "-c",
        "user.email=quality@example.com",
        "commit",
        "-qm",
        "parent",
        "--allow-empty",
    )
    return git(root, "rev-parse", "HEAD").strip()


def git(root, *arguments, **options):
    return subprocess.check_output(["git", *arguments], cwd=root, encoding="utf-8", errors="surrogateescape", **options)


def python(root, program, *arguments):
    return subprocess.check_output([sys.executable, "-B", "-c", program, *arguments], cwd=root, encoding="utf-8")


def pytest(root, *args, plugins=OURS, peak=False):
    """Without `plugins`, all that are installed."""
    chosen = {"PYTEST_PLUGINS": plugins} if plugins else {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}
    program = ["-c", _WITH_PEAK] if peak else ["-m", "pytest"]
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-P", *program, "-q", *map(str, args)],
        cwd=root,
        env={**ENVIRONMENT, **chosen},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ) as process:
        lines = [(line, time.perf_counter() - start) for line in process.stdout]
    stamps = {line.strip(): seconds for line, seconds in lines}
    return Run(process.returncode, "".join(line for line, _ in lines), time.perf_counter() - start, stamps)


def gate(root, *args, against="main", out=None, plugins=OURS):
    """The run, and its decision."""
    with contextlib.nullcontext(out) if out else folder() as out:
        run = pytest(root, f"--maremark-against={against}", f"--maremark-out={out}", *args, plugins=plugins)
        assert (out / "decision.json").exists(), run.output
        return run, json.loads((out / "decision.json").read_text(encoding="utf-8"))


def their_medians(root):
    """The seconds of one run of pytest-benchmark, and its median by test."""
    run = pytest(root, "--benchmark-json=times.json", plugins=THEIRS)
    assert run.code == 0, run.output
    found = json.loads((root / "times.json").read_text(encoding="utf-8"))["benchmarks"]
    return run.seconds, {one["name"]: one["stats"]["median"] for one in found}


def own_and_pytests_arguments(parser):
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    return parser.parse_args(words[:split]), words[split + 1 :]


@contextlib.contextmanager
def load(busy):
    """With `busy`, an unpinned process that keeps one core and the allocator at work."""
    work = "while True: sorted({str(n): n for n in range(100_000)})"
    process = subprocess.Popen([sys.executable, "-c", work]) if busy else None
    try:
        yield "busy" if busy else "idle"
    finally:
        if process:
            process.kill()
            process.wait()


def figure(name, value, target="", met=None):
    verdict = "" if met is None else "  met" if met else "  MISSED"
    print(f"{name}: {value}{f'  (target: {target})' if target else ''}{verdict}", flush=True)


def run_chosen(*benchmarks):
    """Those that the command line names, or else all; each in a new folder."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    for name in sys.argv[1:] or by_name:
        with folder() as root:
            write(root, {"pytest.ini": "[pytest]\npythonpath = .\n"})
            by_name[name](root)
