"""The gate on a clone of a published project: a harmless patch beside plain pytest, and commits in reverse.

python -m tests.quality.published CLONE --module FILE [--reverse COMMIT ...] [-- PYTEST ARGUMENTS]

The project must be installed. A commit is reversed in the top folder of FILE alone, so its tests stay.
"""

import argparse
import subprocess
from pathlib import Path

from . import harness
from .harness import figure, git


def gate(root, arguments):
    try:
        return harness.gate(root, *arguments, against="HEAD")[0]
    finally:
        git(root, "reset", "--hard")


def verdict(run):
    lines = run.output.splitlines()
    start = next((index for index, line in enumerate(lines) if line[:4].isupper() and line[0].isalpha()), 0)
    return "\n".join(line[:220] for line in lines[start : start + (8 if run.code else 1)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--module", type=Path, required=True, help="its last function gets a neutral edit")
    parser.add_argument("--reverse", nargs="*", default=[])
    parser.add_argument("--only-reverse", action="store_true")
    options, arguments = harness.own_and_pytests_arguments(parser)
    root, file = options.clone, options.clone / options.module
    assert not git(root, "status", "--porcelain", "--untracked-files=no"), "the clone has edits, which would be lost"
    if not options.only_reverse:
        plain = harness.pytest(root, *arguments)
        file.write_text(harness.with_neutral_edit(file.read_text(encoding="utf-8")), encoding="utf-8")
        run, limit = gate(root, arguments), 1.5 * plain.seconds + 3
        times = f"exit {run.code} in {run.seconds:.1f} s; plain pytest, exit {plain.code} in {plain.seconds:.1f} s"
        figure(f"{root.name}: harmless", times, f"exit 0 in {limit:.1f} s", not run.code and run.seconds <= limit)
        print(verdict(run))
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
