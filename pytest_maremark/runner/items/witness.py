"""A failure's *witness*: its exception type, and an id that names the assertion and nothing else.

Two failures with one witness count as the same failure. So the id must survive line shifts, reformatting, message
edits, a renamed test and another checkout. It is a hash of three frames of the traceback: the first and the last that
lie in the tree, and the last of all. Each frame is described by its function, by the text of its statement without any
message, and by that statement's ordinal among those with the same text in the function.

Records store witnesses, so whatever goes into the hash must keep its exact form.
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

MAX_MESSAGE_CHARACTERS = 300
"""The length to which a failure's message is cut, since a verdict shows it within a line."""
_HASH_DIGITS = 12
"""How many hexadecimal digits of the hash a witness keeps. They need only tell the failures of one check apart."""
_BYTES_PER_INSTRUCTION = 2
"""A traceback gives its place in the bytecode in bytes, and `co_positions` has one entry for each instruction."""
_END_OF_THE_LINE = 10**6
"""A column past any statement's start. It stands in where Python does not know the column."""
_CACHED_MODULES = 64
"""How many parsed modules are kept, so that many failures in a file parse it once and memory stays bounded."""
_CACHED_STATEMENTS = 1024
"""How many frames' statements are kept, since the cases of a test often fail at the same place."""
_MESSAGE_KEYWORDS = ("msg", "err_msg", "reason")
"""The keywords by which unittest, NumPy and pytest take the message of a failure."""


class Witness(NamedTuple):
    """One distinct failure: the key by which it is compared, and the words in which it is shown."""

    key: str
    """The exception's type and the id, as in `AssertionError#0123456789ab`."""
    where: str
    """The last function of the traceback that lies in the tree, as `path::name`."""
    message: str
    statement: str
    """The statement that was running in that function."""


class _Site(NamedTuple):
    """The place that one frame of a traceback had come to."""

    code: CodeType
    line: int
    column: int | None
    module: str
    path: str | None
    """The file's path in the tree, or None if it lies outside."""


class _StatementId(NamedTuple):
    """Names a statement within its function, wherever its line is. It is empty if the source cannot be read."""

    text: str = ""
    ordinal: int = 0
    """Its place among the function's statements with the same text."""


class _Statement(NamedTuple):
    node: ast.stmt
    parent: ast.AST
    scope: ast.AST
    """The function or the module that it belongs to."""


def witnesses(error: BaseException, root: Path, test_name: str) -> list[Witness]:
    """Returns a witness for each distinct failure in an error, since Hypothesis raises several as a group."""
    witnesses_by_key = {}
    for failure, sites in _failures_in(error, root, []):
        witness = _witness_of(failure, sites, test_name)
        witnesses_by_key[witness.key] = witness
    return sorted(witnesses_by_key.values())


def _witness_of(failure: BaseException, sites: list[_Site], test_name: str) -> Witness:
    sites_in_the_tree = [site for site in sites if site.path is not None]
    identifying_sites = [*sites_in_the_tree[:1], *sites_in_the_tree[-1:], *sites[-1:]]
    identity = [_identity_of(site, test_name) for site in identifying_sites]
    doctest_example = getattr(failure, "example", None)
    doctest_source = getattr(doctest_example, "source", None)
    if doctest_source:  # a doctest has no frame of its own
        identity = [[doctest_source]]
    encoded = json.dumps(identity, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
    key = f"{type(failure).__qualname__}#{hashlib.sha256(encoded).hexdigest()[:_HASH_DIGITS]}"
    message = show_error(failure, MAX_MESSAGE_CHARACTERS)
    if not sites_in_the_tree:
        return Witness(key, where="", message=message, statement="")
    innermost = sites_in_the_tree[-1]
    where = f"{innermost.path}::{innermost.code.co_qualname}"
    return Witness(key, where, message, _statement_at(innermost).text)


def _failures_in(
    error: BaseException, root: Path, outer_sites: list[_Site]
) -> Iterator[tuple[BaseException, list[_Site]]]:
    """Yields the error itself, or else each member of a group, with the sites that lead to it from the test.

    A member's own traceback begins where it was caught. The way there is in its group's traceback.
    """
    sites = [*outer_sites, *_sites_in(error.__traceback__, root)]
    is_a_group = isinstance(error, BaseExceptionGroup) or type(error).__name__ == "MultipleDoctestFailures"
    if not is_a_group:
        yield error, sites
        return
    members = getattr(error, "exceptions", None) or vars(error)["failures"]
    for member in members:
        yield from _failures_in(member, root, sites)


def _sites_in(traceback: TracebackType | None, root: Path) -> Iterator[_Site]:
    """Yields the site of each frame, from the outermost on, except for our own frames and Hypothesis's wrappers."""
    while traceback is not None:
        code = traceback.tb_frame.f_code
        module = str(traceback.tb_frame.f_globals.get("__name__"))
        file = Path(code.co_filename)
        # Hypothesis's generated wrappers borrow the test's file name, with false line numbers.
        is_a_generated_wrapper = module.startswith("hypothesis_temporary_module")
        if not is_a_generated_wrapper and not file.is_relative_to(system.PACKAGE_FOLDER):
            instruction = max(traceback.tb_lasti, 0) // _BYTES_PER_INSTRUCTION
            line, _, column, _ = next(itertools.islice(code.co_positions(), instruction, None))
            yield _Site(code, line or traceback.tb_lineno, column, module, _path_in_the_tree(file, root))
        traceback = traceback.tb_next


def _path_in_the_tree(file: Path, root: Path) -> str | None:
    """Returns a file's path in the tree, or None if it lies outside or belongs to an installed library."""
    if not file.is_relative_to(root):
        return None
    path = file.relative_to(root)
    return None if "site-packages" in path.parts else path.as_posix()


def _identity_of(site: _Site, test_name: str) -> list[object]:
    """Returns what goes into the hash for one frame."""
    function = site.code.co_qualname
    statement = _statement_at(site)
    if site.path is None:
        return [site.module, function, statement.text, statement.ordinal]
    # The test and the functions inside it go without its name and its file, so that it can be renamed or moved.
    _, test_part, inner_function = f".{function}.".partition(f".{test_name}.")
    if test_part:
        return ["<test>", inner_function, statement.text, statement.ordinal]
    return [site.path, function, statement.text, statement.ordinal]


@functools.lru_cache(maxsize=_CACHED_STATEMENTS)
def _statement_at(site: _Site) -> _StatementId:
    """Finds the innermost statement that holds a site, in the source of its module."""
    module = _parse("".join(linecache.getlines(site.code.co_filename)))
    if module is None:
        return _StatementId()
    enclosing = [statement for statement in _statements_in(module, module) if _holds(statement.node, site)]
    if not enclosing:
        return _StatementId()
    innermost = enclosing[-1]
    text = _text_of(innermost)
    with_the_same_text = []
    for statement in _statements_in(innermost.scope, innermost.scope):
        if statement.scope is innermost.scope and _text_of(statement) == text:
            with_the_same_text.append(statement.node)
    return _StatementId(text, with_the_same_text.index(innermost.node))


def _holds(node: ast.stmt, site: _Site) -> bool:
    column = _END_OF_THE_LINE if site.column is None else site.column
    begins_before = (node.lineno, node.col_offset) <= (site.line, column)
    last_line = node.end_lineno or node.lineno
    return begins_before and site.line <= last_line


@functools.lru_cache(maxsize=_CACHED_MODULES)
def _parse(source: str) -> ast.Module | None:
    # On Python 3.11, a finalizer that reports an error in the middle of a parse makes that parse fail.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None
    finally:
        if was_collecting:
            gc.enable()


def _statements_in(parent: ast.AST, scope: ast.AST) -> Iterator[_Statement]:
    """Yields all statements below a node in the order of the source, so each comes before those inside it."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt):
            yield _Statement(node, parent, scope)
        if not isinstance(node, ast.expr):  # an expression holds no statements
            opens_a_scope = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            yield from _statements_in(node, node if opens_a_scope else scope)


def _text_of(statement: _Statement) -> str:
    """Returns a statement in a standard layout, without its message. Of a compound one it returns the first line."""
    node = statement.node
    if isinstance(node, ast.Assert):
        return f"assert {ast.unparse(node.test)}"
    if isinstance(node, ast.Raise):
        return _text_of_a_raise(node, statement.parent)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return _text_of_a_call(node.value)
    return ast.unparse(node).partition("\n")[0]


def _text_of_a_raise(node: ast.Raise, parent: ast.AST) -> str:
    """Returns the exception without its arguments, and the condition of an `if` around it to tell it from others."""
    exception = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
    name = ast.unparse(exception) if exception else ""
    condition = ast.unparse(parent.test) if isinstance(parent, ast.If) else ""
    return f"raise {name} if {condition}"


def _text_of_a_call(node: ast.Call) -> str:
    """Returns a call such as `self.assertEqual(...)` or `pytest.fail(...)` without its message."""
    call = copy.copy(node)  # the parsed module is cached, and must stay as it is
    call.keywords = [keyword for keyword in call.keywords if keyword.arg not in _MESSAGE_KEYWORDS]
    function_name = ast.unparse(call.func).rpartition(".")[2]
    if function_name == "fail":
        call.args = []
    return ast.unparse(call)
