"""A test's failure in the words of the record. The user's run loads this module, so it imports nothing heavy.

A failure has a *message* of one line, and an *account*: the traceback and the output, as pytest prints them.

Its *witness* is the exception's type with an id of the failing statement, which tells it from other failures
(`witness.py`).
"""

import os
import re
from pathlib import Path

import pytest

from pytest_maremark.effects.entering import without_temporary_folders
from pytest_maremark.record.text import clip, without_addresses
from pytest_maremark.session.masking import masked
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .witness import MAX_MESSAGE_CHARACTERS, Witness, witnesses

__builtins__ = REAL_BUILTINS

MAX_ACCOUNT_CHARACTERS = 6000
"""The length to which the account of one report is cut, so that failures do not swell the record."""
_MAX_SECTIONS = 3
"""How many sections of captured output an account keeps. They are the last ones, which are nearest to the failure."""
_MAX_SECTION_CHARACTERS = MAX_ACCOUNT_CHARACTERS // 6
"""The length of each section. Together they take about half of an account at most, and the traceback gets the rest."""
_MAX_MASKED_CHARACTERS = 2 * MAX_ACCOUNT_CHARACTERS
"""The length of any account once it is masked. It leaves room, so that one which was cut already is not cut again."""
_MAX_STORED_CHARACTERS = 3 * MAX_ACCOUNT_CHARACTERS
"""The limit for `clip`, which is there to escape what UTF-8 cannot hold, and must not cut off an account's end."""

_PYTESTS_TEMPORARY_FOLDER = re.compile(r"(?<=<temporary>.)pytest(-of-[^/\\]+.pytest-\d+)?(.popen-gw\d+)?")
"""Matches the part of a `tmp_path` that names the user, the run and pytest-xdist's worker."""
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


def witnesses_in(error: BaseException, item: pytest.Item, root: Path) -> list[Witness]:
    """Returns a witness for each distinct failure in an error that this item raised."""
    function_name = getattr(item, "originalname", item.name)
    return witnesses(error, root, function_name)


def alike_in_both_trees(text: str, root: Path) -> str:
    """Returns a message with its secrets masked, and without the addresses and folders that differ between runs."""
    text = without_addresses(text)
    text = text.replace(f"{root}{os.sep}", "")
    text = without_temporary_folders(text)
    text = _PYTESTS_TEMPORARY_FOLDER.sub("pytest", text)
    return masked(text)


def account_of(report: pytest.TestReport | pytest.CollectReport, root: Path) -> str:
    """Returns a report's traceback and captured output. Of a long one it keeps the end, which says most."""
    traceback = report.longreprtext
    sections = []
    for title, output in report.sections[-_MAX_SECTIONS:]:
        sections.append(f"--- {title} ---\n{_end_of(output.rstrip(), _MAX_SECTION_CHARACTERS)}")
    room_for_the_traceback = MAX_ACCOUNT_CHARACTERS - sum(len(section) for section in sections)
    text = "\n".join([_end_of(traceback, room_for_the_traceback), *sections])
    return as_account(text, root)


def as_account(text: str, root: Path) -> str:
    """Makes a traceback fit for the record: with paths from the tree, no colours, no secrets, and a bounded length."""
    text = text.replace(f"{root}{os.sep}", "")
    text = _COLOUR_CODE.sub("", text)
    text = _end_of(masked(text), _MAX_MASKED_CHARACTERS)
    return clip(text, _MAX_STORED_CHARACTERS)


def _end_of(text: str, limit: int) -> str:
    """Returns about the last `limit` characters in whole lines, so that no secret is cut in two before it is masked."""
    if len(text) <= limit:
        return text
    _, _, kept = text[-limit:].partition("\n")
    if not kept:  # the last line alone is too long, so it is masked first and cut then
        last_line = text.rpartition("\n")[2]
        kept = clip(masked(last_line), limit)
    return f"...\n{kept}"


def load_error_in(report: pytest.CollectReport) -> str:
    """Returns one line that says why a module did not load."""
    lines = report.longreprtext.splitlines() or [""]
    cause = _line_that_names_the_error(lines)
    cause = cause.replace(f"({os.getcwd()}{os.sep}", "(")
    return clip(masked(cause), MAX_MESSAGE_CHARACTERS)


def _line_that_names_the_error(lines: list[str]) -> str:
    exception_lines = _last_exception_in(lines)
    if exception_lines:
        # A syntax error is named after its source is shown. Any other is named first, and its message may go on.
        is_a_syntax_error = exception_lines[0].startswith('File "')
        return exception_lines[-1] if is_a_syntax_error else exception_lines[0]
    if lines[-1].startswith("HINT"):  # this is a message of pytest's own, which ends in advice
        return " ".join(lines[:-1])
    return lines[-1]


def _last_exception_in(lines: list[str]) -> list[str]:
    """Returns the last run of lines that pytest marks with "E", without that mark."""
    exception_lines = []
    for line in reversed(lines):
        if line.startswith("E "):
            exception_lines.append(line.removeprefix("E").strip())
        elif exception_lines:
            break
    exception_lines.reverse()
    return exception_lines
