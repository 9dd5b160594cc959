"""How paths and commands are written on this system."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable

_PLAIN_WORD_ON_WINDOWS = re.compile(r"[\w+=:./-]+")
"""cmd.exe, PowerShell and Git's bash all take such a word as it stands."""


def relative_path(path: str | os.PathLike[str], start: str | os.PathLike[str] = os.curdir) -> str:
    """Returns the way from `start` to a path, with forward slashes.

    No relative path leads to another drive of Windows, so the result is then absolute. Joining it to `start` still
    gives the path.
    """
    try:
        way = os.path.relpath(path, start)
    except ValueError:
        way = os.path.abspath(path)
    return way.replace(os.sep, "/")


def split_words(text: str) -> list[str]:
    """Splits a setting at spaces that are not in quotes. On Windows a backslash is part of a path, and no escape."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if sys.platform == "win32":
        lexer.escape = ""
    return list(lexer)


def command_line(words: Iterable[str]) -> str:
    """Returns a command as a person would type it into this system's shell."""
    if sys.platform == "win32":
        return " ".join(_quoted_for_windows(word) for word in words)
    return shlex.join(words)


def requoted(stored_command: str) -> str:
    """Returns `command_line` for a command in a record or a decision, which is quoted for POSIX on every system."""
    if sys.platform == "win32":
        with contextlib.suppress(ValueError):  # An unclosed quote: the command was cut short.
            return command_line(shlex.split(stored_command))
    return stored_command


def _quoted_for_windows(word: str) -> str:
    """Uses double quotes, since cmd.exe knows no others."""
    if _PLAIN_WORD_ON_WINDOWS.fullmatch(word):
        return word
    # `list2cmdline` escapes what must be escaped within quotes, but adds them only to a word that has a space.
    with_a_space = subprocess.list2cmdline([f" {word}"])
    return with_a_space.replace(" ", "", 1)
