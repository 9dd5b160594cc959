"""The gate on a clone of a published project: a harmless patch beside plain pytest, and commits in reverse.

python -m tests.quality.published CLONE --module FILE [--reverse COMMIT ...] [-- PYTEST ARGUMENTS]

The project must be installed, with the plugins that it needs.
A commit is reversed in the top folder of FILE alone, so its tests stay.
"""

import argparse
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from . import harness
from .harness import figure, git

HEADLINES = ("ACCEPT", "REJECT", "NEEDS REVIEW", "ALREADY FAILING", "INCOMPLETE")


def gate(root, arguments):
    try:
        return harness.gate(root, *arguments, against="HEAD", plugins=None)[0]
    finally:
        git(root, "reset", "--hard")


def verdict(run):
    lines = run.output.splitlines()
    start = next((index for index, line in enumerate(lines) if line.startswith(HEADLINES)), 0)
    return "\n".join(line[:220] for line in lines[start : start + (8 if run.code else 1)])


def outcomes(junit):
    cases = ElementTree.parse(junit).findall("testsuite[@name='pytest']/testcase")
    return sorted((case.get("classname"), case.get("name"), [part.tag for part in case]) for case in cases)


def harmless(root, file, function, arguments):
    file.write_text(harness.with_neutral_edit(file.read_text(encoding="utf-8"), function), encoding="utf-8")
    with harness.folder() as folder:
        # The first run fills the caches, for both.
        plain = [harness.pytest(root, *arguments, f"--junitxml={folder}/plain.xml", plugins=None) for _ in range(2)][1]
        run = gate(root, [*arguments, f"--junitxml={folder}/gate.xml"])
        theirs, ours = (outcomes(folder / name) for name in ("plain.xml", "gate.xml"))
    times = f"exit {run.code} in {run.seconds:.1f} s; plain pytest, exit {plain.code} in {plain.seconds:.1f} s"
    figure(f"{root.name}: harmless", times, "exit 0", not run.code)
    figure("outcomes that differ", f"{sum(one not in ours for one in theirs)} of {len(theirs)}", "0", theirs == ours)
    print(verdict(run))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--module", type=Path, required=True, help="its last function gets a neutral edit")
    parser.add_argument("--function", help="or this one")
    parser.add_argument("--reverse", nargs="*", default=[])
    parser.add_argument("--only-reverse", action="store_true")
    options, arguments = harness.own_and_pytests_arguments(parser)
    root, file = options.clone, options.clone / options.module
    assert not git(root, "status", "--porcelain", "--untracked-files=no"), "the clone has edits, which would be lost"
    if not options.only_reverse:
        harmless(root, file, options.function, arguments)
    for commit in options.reverse:
        try:
            git(root, "apply", "--reverse", "--3way", input=git(root, "show", commit, "--", options.module.parts[0]))
        except subprocess.CalledProcessError:
            git(root, "reset", "--hard")
            figure(f"{root.name}: {commit} reversed", "it conflicts with later commits")
            continue
        run = gate(root, arguments)
        figure(f"{root.name}: {commit} reversed", f"exit {run.code} in {run.seconds:.1f} s", "exit 1", run.code == 1)
        print(verdict(run))


if __name__ == "__main__":
    main()
