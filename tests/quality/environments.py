"""A user's virtual environment, with the plugin installed from a wheel, and runs of pytest and the gate in it."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from . import harness

THIS_CHECKOUT = Path(__file__).parents[2]
HEADLINES = ("ACCEPT", "REJECT", "NEEDS REVIEW", "ALREADY FAILING", "INCOMPLETE")
SESSION_START = "test session starts"
FINDING_KINDS = ("suite", "properties", "tests", "benchmarks", "costs")
LONGEST_TEXT = 200
"""Characters of one line of a report. The saved output has the rest."""
EXAMPLES_SHOWN = 4
HUNG_SECONDS = 600
"""A run is ended after this long. The slowest one that works took 261 s, on a very busy machine."""
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

# Other people's tests may name real hosts, as when they send mail to smtp.example.com. Python loads this module
# through a .pth file, so it holds for plain pytest, the gate and their children alike.
LOOPBACK_ONLY = """
import socket

real_getaddrinfo = socket.getaddrinfo

def getaddrinfo(host, *args, **kwargs):
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return real_getaddrinfo(host, *args, **kwargs)

socket.getaddrinfo = getaddrinfo
"""


@dataclass
class Run:
    code: int
    seconds: float
    output: str
    decision: dict | None = None
    """None for plain pytest, and for a gate that ended without a decision."""

    @property
    def last_line(self):
        return self.output.rstrip().rpartition("\n")[2].strip("= ")[:LONGEST_TEXT]

    @property
    def headline(self):
        for line in self.output.splitlines():
            if line.startswith(HEADLINES):
                return line[:LONGEST_TEXT]
        return f"no verdict: {self.last_line}"

    def unweighed(self):
        """Returns the verdict's lines on changed functions whose costs were not compared."""
        lines = [line.strip() for line in self.output.splitlines()]
        return [line[:LONGEST_TEXT] for line in lines if line.startswith("Not weighed")]

    def blocking_findings(self):
        findings = []
        for kind in FINDING_KINDS:
            findings += (self.decision or {}).get(kind, [])
        return [finding for finding in findings if finding["decision"] not in (None, "accept")]

    def faults(self, plain):
        """Returns a line for each sign that the gate itself failed, which the plain run does not show too."""
        faults = []
        for sign in ("INTERNALERROR", "Traceback (most recent call last)", "Fatal Python error"):
            if sign in self.output and sign not in plain.output:
                faults.append(f"the gate printed {sign!r}")
        if self.output.count(SESSION_START) > plain.output.count(SESSION_START):
            faults.append("the gate ran the user's whole command again")
        if self.decision is None:
            return [*faults, "the gate wrote no decision"]
        for cause in self.decision["incomplete"]:
            faults.append(f"incomplete: {cause[:LONGEST_TEXT]}")
        return faults


def describe(finding):
    words = [finding["reason"], finding["id"], finding.get("metric"), finding.get("detail")]
    return " ".join(filter(None, words))[:LONGEST_TEXT]


def run_program(command, cwd, variables):
    began = time.perf_counter()
    # With a pipe we would also wait for any process that the run leaves behind.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        with subprocess.Popen(command, cwd=cwd, env=variables, **streams) as process:
            try:
                process.wait(HUNG_SECONDS)
            except subprocess.TimeoutExpired:
                process.terminate()
        seconds = time.perf_counter() - began
        output.seek(0)
        return Run(process.returncode, seconds, output.read())


def uv(*arguments, cwd=None):
    subprocess.run(["uv", "--quiet", *arguments], cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def build_wheel(checkout, folder):
    uv("build", "--wheel", f"--out-dir={folder}", checkout)
    return next(folder.glob("*.whl"))


class Environment:
    def __init__(self, python):
        self.python = python
        self.folder = python.parents[1]

    @property
    def site_packages(self):
        return next(self.folder.glob("lib/python*/site-packages"))

    @classmethod
    def create(cls, folder, python_version):
        """An environment that is already there keeps its packages."""
        if not folder.exists():
            uv("venv", f"--python={python_version}", "--no-python-downloads", "--no-project", folder)
        environment = cls(folder / "bin" / "python")
        files = {"loopback_only.py": LOOPBACK_ONLY, "loopback_only.pth": "import loopback_only\n"}
        harness.write(environment.site_packages, files)
        return environment

    def install(self, *arguments):
        # Without bytecode, whichever run came first would pay for compiling it.
        uv("pip", "install", f"--python={self.python}", "--compile-bytecode", *arguments, cwd=self.folder)

    def install_plugin(self, wheel):
        # A new wheel usually has the version number of the last one.
        self.install("--reinstall-package=pytest-maremark", wheel)

    def run(self, arguments, cwd, variables):
        """Runs Python as in a shell where this environment is active."""
        inherited = {}
        for name, value in harness.ENVIRONMENT.items():
            # Plugins load by themselves here, and the gate must not take the run for a job of our own CI.
            if not name.startswith(("PYTEST_", "GITHUB_", "CI_")):
                inherited[name] = value
        inherited["VIRTUAL_ENV"] = str(self.folder)
        inherited["PATH"] = f"{self.python.parent}{os.pathsep}{os.environ['PATH']}"
        return run_program([self.python, *arguments], cwd, inherited | variables)

    def pytest(self, arguments, cwd, variables):
        """Plain pytest, as it is without the plugin."""
        return self.run(["-m", "pytest", "-p", "no:maremark", *arguments], cwd, variables)

    def gate(self, arguments, cwd, variables, *, against, records):
        options = [f"--maremark-against={against}", f"--maremark-out={records}"]
        run = self.run(["-m", "pytest", *options, *arguments], cwd, variables)
        decision_file = records / "decision.json"
        if decision_file.exists():
            run.decision = json.loads(decision_file.read_text(encoding="utf-8"))
        return run


def files_left(root):
    """Returns git's line for each file that is edited, untracked or ignored."""
    return set(harness.git(root, "status", "--porcelain", "--ignored", "--untracked-files=all").splitlines())


def numbered(lines):
    """Returns a set in which lines that are alike stay apart, so that one which is there twice shows."""
    seen = Counter()
    distinct = set()
    for line in lines:
        seen[line] += 1
        distinct.add(line if seen[line] == 1 else f"{line} (number {seen[line]})")
    return distinct


def differences(topic, plain, gate):
    """Returns a line for what is only in the first collection, and one for what is only in the second."""
    lines = []
    for side, extra in (("plain pytest", plain - gate), ("the gate", gate - plain)):
        if extra:
            examples = "; ".join(text[:LONGEST_TEXT] for text in sorted(extra)[:EXAMPLES_SHOWN])
            lines.append(f"{topic}: {len(extra)} only after {side}: {examples}")
    return lines
