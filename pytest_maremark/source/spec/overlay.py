"""Letting one tree's spec load on another tree's code."""

import ast
import traceback
from pathlib import Path

from pytest_maremark.record.text import show_error
from pytest_maremark.session.codes import NOT_PYTHON, syntax_of

_FAILED = "_maremark_failed"


def tolerate_missing_code(module: Path) -> None:
    """Rewrite a spec module so that what it lacks in this tree fails only the tests that need it.

    Only statements that bind a name, or choose files to ignore, are guarded. Skipping any other could change
    an input unseen.
    """
    try:
        parsed = syntax_of(module.read_bytes())
    except (OSError, *NOT_PYTHON):
        return
    parsed.body = [guarded for statement in parsed.body for guarded in _guarded(statement)]
    module.unlink()  # it may be a link
    module.write_text(ast.unparse(ast.fix_missing_locations(parsed)), encoding="utf-8")


def _guarded(statement: ast.stmt) -> list[ast.stmt]:
    parts: list[ast.stmt]
    if isinstance(statement, ast.ImportFrom) and statement.module != "__future__":
        parts = [ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names]
    elif isinstance(statement, ast.Import):
        parts = [ast.Import([alias]) for alias in statement.names]
    elif isinstance(statement, ast.ClassDef):
        statement.body = [guarded for member in statement.body for guarded in _guarded(member)]
        parts = [statement]
    elif (
        isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.AnnAssign)
        or (isinstance(statement, ast.Assign) and all(isinstance(one, ast.Name) for one in statement.targets))
        or _only_ignores_files(statement)
    ):
        parts = [statement]
    else:
        return [statement]
    return [ast.Try([part], [_handler_for(part)], [], []) for part in parts]


def _handler_for(statement: ast.stmt) -> ast.ExceptHandler:
    """A failed import is kept, to explain the `NameError` that it leads to."""
    if not isinstance(statement, ast.Import | ast.ImportFrom) or statement.names[0].name == "*":
        return ast.ExceptHandler(ast.Name("Exception"), None, [ast.Pass()])
    name = statement.names[0].asname or statement.names[0].name.partition(".")[0]
    return ast.ExceptHandler(ast.Name("Exception"), _FAILED, ast.parse(f"{_FAILED}_{name} = {_FAILED}").body)


def why_a_name_is_missing(error: BaseException) -> str:
    """To go after its message, if it is the `NameError` of a guarded import."""
    if not isinstance(error, NameError) or not error.__traceback__:
        return ""
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    failure = frame.f_globals.get(f"{_FAILED}_{error.name}")
    return f", since its import raised {show_error(failure, 200)}" if failure else ""


def _only_ignores_files(statement: ast.stmt) -> bool:
    """As in `if not compat.PY312: collect_ignore.append(...)`."""
    match statement:
        case ast.If(body=body, orelse=orelse):
            return all(map(_only_ignores_files, [*body, *orelse]))
        case (
            ast.Expr(ast.Call(ast.Attribute(ast.Name(name))))
            | ast.AugAssign(ast.Name(name))
            | ast.Assign([ast.Name(name)])
        ):
            return name in ("collect_ignore", "collect_ignore_glob")
    return False
