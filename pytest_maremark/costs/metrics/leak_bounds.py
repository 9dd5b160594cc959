"""Tells from the source whether the project may give back later what piles up: at a bound, or after a time.

No number of repeats can show a bound that lies beyond them. A plain removal is no such sign, since most true leaks are
in a container from which some other path does remove.
"""

import ast
import re
from collections.abc import Iterable, Iterator

from pytest_maremark.costs.inside.leak_trials import Place
from pytest_maremark.source.reach.index import Index

MAY_BE_GIVEN_BACK = "the code may give it back at a bound, or after a time"
"""The verdict says so of a leak that is only listed."""

_ADDING = {"append", "appendleft", "add", "insert", "extend", "update", "setdefault", "put", "put_nowait", "heappush"}
_REMOVING = {"pop", "popleft", "popitem", "clear", "remove", "discard", "heappop"}
_OF_TIME = re.compile(r"(?i)(?<![a-z])(time|now|monotonic|expir|ttl|deadline|cutoff|oldest|window|stale|age\b)")
_BOUNDED_TYPE = re.compile(r"(?i)maxlen|maxsize|(?<![a-z])(lru|ttl)")


def may_be_given_back(index: Index, places: Iterable[Place]) -> bool:
    """`places` are the lines that may add to the container which grows."""
    for path, line in places:
        try:
            module = ast.parse(index.source(path))
        except (SyntaxError, ValueError):
            continue
        names = set(_containers_filled_at(module, line))
        if any(_bounds(node, name) for node in ast.walk(module) for name in names):
            return True
    return False


def _containers_filled_at(module: ast.Module, line: int) -> Iterator[str]:
    for node in ast.walk(module):
        if not isinstance(node, ast.expr) or not node.lineno <= line <= (node.end_lineno or 0):
            continue
        container = _container_changed_by(node, _ADDING, ast.Store)
        if container:
            yield container


def _container_changed_by(node: ast.AST, methods: set[str], context: type[ast.expr_context]) -> str:
    """Returns the name of the container whose method of these is called, or whose item is set or deleted."""
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, context):
        return _name_of(node.value)
    match node:
        case ast.Call(func=ast.Attribute(attr=method) | ast.Name(id=method), args=[heap, *_]) if method.startswith(
            "heap"
        ):
            return _name_of(heap) if method in methods else ""
        case ast.Call(func=ast.Attribute(value=container, attr=method)) if method in methods:
            return _name_of(container)
    return ""


def _name_of(node: ast.expr) -> str:
    """Returns `seen` for `self.seen`, for `seen[key]` and for `seen.setdefault(key, [])`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(value=container) | ast.Call(func=ast.Attribute(value=container)):
            return _name_of(container)
    return ""


def _bounds(node: ast.AST, name: str) -> bool:
    """Whether this node limits the container of that name by its size or by the age of its items."""
    match node:
        case ast.Delete(targets=[ast.Subscript(value=container, slice=ast.Slice())]):
            return _name_of(container) == name
        case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
            return _name_of(target) == name and _is_a_bounded_form(value, name)
        case ast.If(test=condition) | ast.While(test=condition) if _compares_the_length(condition, name):
            adds = any(_container_changed_by(inner, _ADDING, ast.Store) == name for inner in ast.walk(node))
            stops = any(isinstance(inner, ast.Return | ast.Raise | ast.Assign) for inner in ast.walk(node))
            return adds or stops or _removes_from(node, name)
        case ast.If(test=condition) | ast.While(test=condition):
            return _removes_from(node, name) and (_is_about_time(condition) or _asks_for_an_order(condition))
        case ast.For(iter=items):
            return _removes_from(node, name) and _is_about_time(items)
    return False


def _removes_from(statement: ast.AST, name: str) -> bool:
    return any(_container_changed_by(inner, _REMOVING, ast.Del) == name for inner in ast.walk(statement))


def _asks_for_an_order(condition: ast.expr) -> bool:
    """An item that is removed for being less or more than something is too old, or one too many."""
    return any(isinstance(node, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for node in ast.walk(condition))


def _is_a_bounded_form(value: ast.expr, name: str) -> bool:
    match value:
        case ast.Subscript(value=container, slice=ast.Slice()):
            return _name_of(container) == name
        case ast.ListComp(generators=[clause]) | ast.DictComp(generators=[clause]) | ast.SetComp(generators=[clause]):
            return _name_of(clause.iter) == name and any(_is_about_time(condition) for condition in clause.ifs)
        case ast.Call():
            return bool(_BOUNDED_TYPE.search(ast.unparse(value)))
    return False


def _compares_the_length(condition: ast.expr, name: str) -> bool:
    for node in ast.walk(condition):
        if not isinstance(node, ast.Compare):
            continue
        sides = [node.left, *node.comparators]
        asks_if_it_is_empty = any(isinstance(side, ast.Constant) and side.value in (0, 1) for side in sides)
        for side in sides:
            match side:
                case ast.Call(func=ast.Name(id="len"), args=[container]) if not asks_if_it_is_empty:
                    if _name_of(container) == name:
                        return True
    return False


def _is_about_time(expression: ast.expr) -> bool:
    return bool(_OF_TIME.search(ast.unparse(expression)))
