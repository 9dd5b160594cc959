"""Answers one call of `git.c` with Linux's git. It runs from its copy in `C:\\git`, with the name of the call."""

import os
import re
import subprocess
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))
DRIVE_LINKS = os.path.join(FOLDER, "..", "..", "dosdevices")
DRIVES = {letter: os.path.realpath(f"{DRIVE_LINKS}/{letter.lower()}:").rstrip("/") for letter in "CDZ"}
"""Z is all of Linux, so it comes last."""

WINDOWS_PATH = re.compile(r"(?:^|(?<==)|(?<=file:///))([CDZ]):([\\/].*)", re.IGNORECASE | re.MULTILINE)
LINUX_PATH = re.compile(r"(?:^|(?<=^worktree )|(?<=\0worktree ))/[^\0\n]*", re.MULTILINE)
COMMANDS_THAT_PRINT_PATHS = {"rev-parse", "worktree"}


def for_linux(text):
    """Translates a text that is a path, or ends in one."""
    text = re.sub(r"(^|=)nul$", r"\1/dev/null", text)
    return WINDOWS_PATH.sub(lambda path: DRIVES[path[1].upper()] + path[2].replace("\\", "/"), text)


def for_windows(path):
    letter = next(letter for letter, top in DRIVES.items() if path[0].startswith(top))
    return f"{letter}:{path[0].removeprefix(DRIVES[letter])}"


def read_texts(name):
    with open(name, encoding="utf-16-le", newline="") as file:
        return [for_linux(text) for text in file.read().split("\0")[:-1]]


def translate_alternates(repository):
    """The gate writes this file itself. Git for Windows reads the paths in it, and Linux's git does not."""
    alternates = os.path.join(repository, ".git", "objects", "info", "alternates")
    if not os.path.isfile(alternates):
        return
    with open(alternates, encoding="utf-8", newline="") as file:
        paths = file.read()
    if paths != for_linux(paths):
        with open(f"{alternates}.{os.getpid()}", "w", encoding="utf-8", newline="") as file:
            file.write(for_linux(paths))
        os.replace(file.name, alternates)


def answer():
    folder, *arguments = read_texts("command")
    variables = {"PATH": os.defpath, "HOME": FOLDER}
    for entry in read_texts("environment"):
        name, _, value = entry.partition("=")
        if name.startswith(("GIT_", "LANGUAGE")):
            variables[name] = value
    translate_alternates(folder)
    with open("input", "rb") as given, open("errors", "wb") as errors:
        streams = {"stdin": given, "stdout": subprocess.PIPE, "stderr": errors}
        git = subprocess.run(["git", *arguments], cwd=folder, env=variables, check=False, **streams)

    output = git.stdout
    if COMMANDS_THAT_PRINT_PATHS.intersection(arguments):
        output = os.fsencode(LINUX_PATH.sub(for_windows, os.fsdecode(output)))
    with open("output", "wb") as file:
        file.write(output)
    with open("unfinished", "wb") as file:
        file.write(bytes([git.returncode]))
    os.rename("unfinished", "exit-code")


if __name__ == "__main__":
    os.chdir(os.path.join(FOLDER, "calls", sys.argv[1]))
    answer()
