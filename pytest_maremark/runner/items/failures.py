"""A test's failure in the words of the record. The user's own run loads this, so it imports nothing heavy."""

import os
import re
from pathlib import Path

import pytest

from pytest_maremark.effects.entering import without_temporary_folders
from pytest_maremark.record.text import clip, without_addresses
from pytest_maremark.session.masking import masked
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .witness import Witness, witnesses

__builtins__ = REAL_BUILTINS


MAX_ACCOUNT = 6000
_PYTESTS_FOLDER = re.compile(r"(?<=<temporary>.)pytest(-of-[^/\\]+.pytest-\d+)?(.popen-gw\d+)?")


def witnesses_in(error: BaseException, item: pytest.Item, root: Path) -> list[Witness]:
    return witnesses(error, root, getattr(item, "originalname", item.name))


def alike_in_both_trees(text: str, root: Path) -> str:
    text = without_temporary_folders(without_addresses(text).replace(f"{root}{os.sep}", ""))
    return masked(_PYTESTS_FOLDER.sub("pytest", text))


def account_of(report: pytest.TestReport | pytest.CollectReport, root: Path) -> str:
    """As pytest prints it. Of a long one, the end says most."""
    traceback = report.longreprtext
    outputs = [f"--- {title} ---\n{_end_of(text.rstrip(), MAX_ACCOUNT // 6)}" for title, text in report.sections[-3:]]
    text = "\n".join([_end_of(traceback, MAX_ACCOUNT - sum(map(len, outputs))), *outputs])
    return as_account(text, root)


def as_account(text: str, root: Path) -> str:
    text = re.sub(r"\x1b\[[\d;]*m", "", text.replace(f"{root}{os.sep}", ""))
    return clip(_end_of(masked(text), 2 * MAX_ACCOUNT), 3 * MAX_ACCOUNT)


def _end_of(text: str, limit: int) -> str:
    """Whole lines, so that no secret is cut in two before it is masked."""
    if len(text) <= limit:
        return text
    kept = text[-limit:].partition("\n")[2] or clip(masked(text.rpartition("\n")[2]), limit)
    return f"...\n{kept}"


def load_error_in(report: pytest.CollectReport) -> str:
    """The last traceback's exception: a syntax error's source comes before it, and a long message's rest after."""
    lines = report.longreprtext.splitlines() or [""]
    end = max((number for number, line in enumerate(lines, 1) if line.startswith("E ")), default=0)
    start = max((number for number, line in enumerate(lines[:end], 1) if not line.startswith("E ")), default=0)
    block = [line[1:].strip() for line in lines[start:end]]
    named = block[-1:] if block and block[0].startswith('File "') else block
    unmarked = " ".join(lines[:-1]) if lines[-1].startswith("HINT") else lines[-1]
    return clip(masked((named[0] if named else unmarked).replace(f"({os.getcwd()}{os.sep}", "(")), 300)
