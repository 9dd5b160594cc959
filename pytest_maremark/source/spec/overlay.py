"""Lets one tree's spec load on another tree's code, which may lack some of what the spec imports.

A failed import at the top of a test module would fail all of its tests. So each import and definition is wrapped in a
`try` of its own, and only a test that uses a missing name fails, with a `NameError`. The import's own exception is kept
in a global of the module, from where it can be added to that error's message.
"""

import ast
import traceback
from pathlib import Path

from pytest_maremark.record.text import show_error
from pytest_maremark.session.codes import NOT_PYTHON, syntax_of

_FAILED = "_maremark_failed"
"""The exception of a failed import of `name` is kept in the global `_maremark_failed_name`."""
_MAX_ERROR_LENGTH = 200
"""The import's error is cut to this many characters, since it only adds to another message."""


def tolerate_missing_code(module: Path) -> None:
    """Rewrites a spec module so that what it lacks in this tree fails only the tests that need it.

    Only statements that bind a name, or choose files to ignore, are guarded. Skipping any other could change an input
    without anybody seeing it.
    """
    try:
        parsed = syntax_of(module.read_bytes())
    except (OSError, *NOT_PYTHON):
        return
    parsed.body = _guarded_block(parsed.body)
    module.unlink()  # The file may be a link, and what it points to must not be changed.
    module.write_text(ast.unparse(ast.fix_missing_locations(parsed)), encoding="utf-8")


def _guarded_block(block: list[ast.stmt]) -> list[ast.stmt]:
    """Returns the body of a module or a class, with a `try` around each statement that may safely fail."""
    guarded: list[ast.stmt] = []
    for statement in block:
        if isinstance(statement, ast.ImportFrom) and statement.module != "__future__":
            for alias in statement.names:
                guarded.append(_guarded_import(ast.ImportFrom(statement.module, [alias], statement.level)))
        elif isinstance(statement, ast.Import):
            for alias in statement.names:
                guarded.append(_guarded_import(ast.Import([alias])))
        elif isinstance(statement, ast.ClassDef):
            statement.body = _guarded_block(statement.body)
            guarded.append(_ignoring_failure(statement))
        elif _only_binds_names(statement) or _only_ignores_files(statement):
            guarded.append(_ignoring_failure(statement))
        else:
            guarded.append(statement)
    return guarded


def _ignoring_failure(statement: ast.stmt) -> ast.Try:
    handler = ast.ExceptHandler(ast.Name("Exception"), None, [ast.Pass()])
    return ast.Try([statement], [handler], [], [])


def _guarded_import(statement: ast.Import | ast.ImportFrom) -> ast.Try:
    """Guards an import of one name. Its exception is kept, to explain the `NameError` that it leads to."""
    [alias] = statement.names
    if alias.name == "*":
        return _ignoring_failure(statement)
    bound_name = alias.asname or alias.name.partition(".")[0]
    keep_the_exception = ast.parse(f"{_FAILED}_{bound_name} = {_FAILED}").body
    handler = ast.ExceptHandler(ast.Name("Exception"), _FAILED, keep_the_exception)
    return ast.Try([statement], [handler], [], [])


def _only_binds_names(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):
        return all(isinstance(target, ast.Name) for target in statement.targets)
    return isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.AnnAssign)


def _only_ignores_files(statement: ast.stmt) -> bool:
    """Says whether it only chooses files not to collect, as in `if not compat.PY312: collect_ignore.append(...)`."""
    match statement:
        case ast.If(body=body, orelse=orelse):
            return all(_only_ignores_files(inner) for inner in (*body, *orelse))
        case (
            ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=changed_name))))
            | ast.AugAssign(target=ast.Name(id=changed_name))
            | ast.Assign(targets=[ast.Name(id=changed_name)])
        ):
            return changed_name in ("collect_ignore", "collect_ignore_glob")
    return False


def why_a_name_is_missing(error: BaseException) -> str:
    """Returns a clause to append to the error's message, if a guarded import caused it. Otherwise it is empty."""
    if not isinstance(error, NameError) or not error.__traceback__:
        return ""
    innermost_frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    import_error = innermost_frame.f_globals.get(f"{_FAILED}_{error.name}")
    if not import_error:
        return ""
    return f", since its import raised {show_error(import_error, _MAX_ERROR_LENGTH)}"
