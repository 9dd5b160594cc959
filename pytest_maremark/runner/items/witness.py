"""A failure's witness class: its exception type, and an id that names the assertion and nothing else.

The id survives line shifts, reformatting, message edits, a renamed test and another checkout.
"""

import ast
import copy
import functools
import gc
import hashlib
import itertools
import json
import linecache
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, TracebackType
from typing import NamedTuple

from pytest_maremark import system
from pytest_maremark.record.text import show_error


class Witness(NamedTuple):
    key: str
    where: str
    message: str
    statement: str


class _Site(NamedTuple):
    code: CodeType
    line: int
    column: int | None
    module: str
    path: str | None
    """Relative to the tree; None outside it."""


def witnesses(error: BaseException, root: Path, test_name: str) -> list[Witness]:
    """One for each distinct failure, since Hypothesis raises several as a group."""
    found = {}
    for leaf, sites in _leaves(error, root, []):
        inside = [site for site in sites if site.path is not None]
        chosen = [*inside[:1], *inside[-1:], *sites[-1:]]
        identity = [_identity(site, test_name) for site in chosen]
        if example := getattr(getattr(leaf, "example", None), "source", None):  # a doctest has no frame of its own
            identity = [[example]]
        text = json.dumps(identity, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
        key = f"{type(leaf).__qualname__}#{hashlib.sha256(text).hexdigest()[:12]}"
        where = f"{inside[-1].path}::{inside[-1].code.co_qualname}" if inside else ""
        found[key] = Witness(key, where, show_error(leaf, 300), _statement(inside[-1])[0] if inside else "")
    return sorted(found.values())


def _leaves(error: BaseException, root: Path, outer: list[_Site]) -> Iterator[tuple[BaseException, list[_Site]]]:
    """A member's traceback begins where it was caught. The way there from the test is in its group's."""
    sites = [*outer, *_sites(error.__traceback__, root)]
    if isinstance(error, BaseExceptionGroup) or type(error).__name__ == "MultipleDoctestFailures":
        for member in getattr(error, "exceptions", None) or vars(error)["failures"]:
            yield from _leaves(member, root, sites)
    else:
        yield error, sites


def _sites(traceback: TracebackType | None, root: Path) -> Iterator[_Site]:
    while traceback is not None:
        code, module = traceback.tb_frame.f_code, str(traceback.tb_frame.f_globals.get("__name__"))
        file = Path(code.co_filename)
        # Hypothesis's generated wrappers borrow the test's file name, with false line numbers.
        if not module.startswith("hypothesis_temporary_module") and not file.is_relative_to(system.PACKAGE_FOLDER):
            position = next(itertools.islice(code.co_positions(), max(traceback.tb_lasti, 0) // 2, None))
            in_tree = file.is_relative_to(root) and "site-packages" not in file.relative_to(root).parts
            path = file.relative_to(root).as_posix() if in_tree else None
            yield _Site(code, position[0] or traceback.tb_lineno, position[2], module, path)
        traceback = traceback.tb_next


def _identity(site: _Site, test_name: str) -> list[object]:
    if site.path is None:
        return [site.module, site.code.co_qualname, *_statement(site)]
    _, in_test, inner = f".{site.code.co_qualname}.".partition(f".{test_name}.")
    place = ["<test>", inner] if in_test else [site.path, site.code.co_qualname]
    return [*place, *_statement(site)]


@functools.lru_cache(maxsize=64)
def _parse(source: str) -> ast.Module | None:
    # On Python 3.11, a finalizer that reports an error in the middle of a parse makes that parse fail.
    collects = gc.isenabled()
    gc.disable()
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None
    finally:
        if collects:
            gc.enable()


@functools.lru_cache(maxsize=1024)
def _statement(site: _Site) -> tuple[str, int]:
    """The statement without its message, and its ordinal among identical ones in its function."""
    module = _parse("".join(linecache.getlines(site.code.co_filename)))
    if module is None:
        return "", 0
    point = (site.line, site.column if site.column is not None else 10**6)
    holders = [
        (statement, text, scope)
        for statement, text, scope in _statements(module, module)
        if (statement.lineno, statement.col_offset) <= point and site.line <= (statement.end_lineno or statement.lineno)
    ]
    if not holders:
        return "", 0
    statement, text, scope = holders[-1]
    twins = [one for one, other, home in _statements(scope, scope) if home is scope and other() == text()]
    return text(), twins.index(statement)


def _statements(parent: ast.AST, scope: ast.AST) -> Iterator[tuple[ast.stmt, "functools.partial[str]", ast.AST]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt):
            yield node, functools.partial(_text, node, parent), scope
        if not isinstance(node, ast.expr):
            yield from _statements(node, node if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else scope)


def _text(statement: ast.stmt, parent: ast.AST) -> str:
    if isinstance(statement, ast.Assert):
        return f"assert {ast.unparse(statement.test)}"
    if isinstance(statement, ast.Raise):
        raised = statement.exc.func if isinstance(statement.exc, ast.Call) else statement.exc
        guard = ast.unparse(parent.test) if isinstance(parent, ast.If) else ""
        return f"raise {ast.unparse(raised) if raised else ''} if {guard}"
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        call = copy.copy(statement.value)
        call.keywords = [one for one in call.keywords if one.arg not in ("msg", "err_msg", "reason")]
        if ast.unparse(call.func).rpartition(".")[2] == "fail":
            call.args = []
        return ast.unparse(call)
    return ast.unparse(statement).partition("\n")[0]
