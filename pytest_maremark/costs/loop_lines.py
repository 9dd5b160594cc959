"""Finding, in the patch's sources, the loop that repeats a query, a request or a command.

The stack shows only the lines that led to the send. The loop is the innermost one around any of these lines. There is
none if a library repeats the send, as a serializer of many rows does, or `asyncio.gather`.
"""

import ast
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .ids import path_in
from .inside.sends.records import TAKES_THE_ITEMS, Place

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOP_TAG = re.compile(r"\{%[-+]?\s*(for|endfor)\b")
"""Django's templates and Jinja's write a loop alike."""


class LoopLine(NamedTuple):
    place: Place
    depth: int
    """The loop's function has this position on the path, where the sender has 0."""
    follows_the_data: bool
    """A loop over a constant does not, and nor does a `while True` that serves one message after another."""


class _Loop(NamedTuple):
    line: int
    repeated_lines: range
    follows_the_data: bool = True
    items: ast.expr | None = None
    """The expression that gives the items. It runs only once, though it may stand on a line that is repeated."""
    has_one_clause: bool = True

    def repeats(self, place: Place) -> bool:
        if place.line not in self.repeated_lines:
            return False
        if self.items is None:
            return True
        if place.column == TAKES_THE_ITEMS:
            return not (self.has_one_clause and place.line in (self.line, self.items.lineno))
        start = (self.items.lineno, self.items.col_offset)
        end = (self.items.end_lineno or 0, self.items.end_col_offset or 0)
        return not start <= (place.line, place.column) < end


class LoopLines:
    def __init__(self, source_of: Callable[[str], bytes]) -> None:
        self._loops_in = functools.cache(lambda path: _loops_in(path, source_of(path)))

    def around(self, path: Iterable[Place]) -> LoopLine | None:
        """Returns the innermost loop that follows the data, or else the innermost of any kind."""
        loop_lines = []
        for depth, place in enumerate(path):
            loops = [loop for loop in self._loops_in(path_in(place.function)) if loop.repeats(place)]
            for loop in sorted(loops, key=lambda loop: -loop.line):
                loop_lines.append(LoopLine(Place(place.function, loop.line), depth, loop.follows_the_data))
        return min(loop_lines, key=lambda loop_line: not loop_line.follows_the_data, default=None)


def _loops_in(path: str, source: bytes) -> list[_Loop]:
    if not path.endswith(".py"):
        return list(_loops_of_a_template(source.decode(errors="replace")))
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):
        return []
    return list(_loops_under(module))


def _loops_of_a_template(text: str) -> Iterator[_Loop]:
    open_loops = []
    for number, line in enumerate(text.split("\n"), 1):
        for tag in _LOOP_TAG.findall(line):
            if tag == "for":
                open_loops.append(number)
            elif open_loops:
                first = open_loops.pop()
                yield _Loop(first, range(min(first + 1, number), number + 1))


def _loops_under(module: ast.Module) -> Iterator[_Loop]:
    for node in ast.walk(module):
        if isinstance(node, ast.For | ast.AsyncFor):
            yield _Loop(node.lineno, _lines_from(node.body[0], node.body[-1]), not _is_constant(node.iter), node.iter)
        elif isinstance(node, ast.While):
            follows_the_data = not isinstance(node.test, ast.Constant) or _fetches_rows(node)
            yield _Loop(node.lineno, _lines_from(node, node.body[-1]), follows_the_data)
        elif isinstance(node, _COMPREHENSIONS):
            is_over_constants = all(_is_constant(clause.iter) for clause in node.generators)
            first_clause, *others = node.generators
            yield _Loop(node.lineno, _lines_from(node, node), not is_over_constants, first_clause.iter, not others)


def _fetches_rows(loop: ast.While) -> bool:
    """Whether a statement of the loop itself takes the next rows of a cursor that was opened before."""
    for statement in loop.body:
        match statement:
            case ast.Assign(value=ast.Call(func=ast.Attribute(value=ast.Name(), attr="fetchone" | "fetchmany"))):
                return True
        if "execute" in ast.unparse(statement):
            return False
    return False


def _lines_from(first: ast.stmt | ast.expr, last: ast.stmt | ast.expr) -> range:
    return range(first.lineno, (last.end_lineno or last.lineno) + 1)


def _is_constant(items: ast.expr) -> bool:
    """Whether the items are written out, or are a constant or an enum. Such a loop is short for a few lines."""
    match items:
        case ast.Tuple(elts=elements) | ast.List(elts=elements) | ast.Set(elts=elements):
            return not any(isinstance(element, ast.Starred) for element in elements)
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name.lstrip("_")[:1].isupper()
        case ast.Call(func=ast.Name(id="enumerate" | "sorted" | "reversed" | "zip" | "list"), args=[first, *_]):
            return _is_constant(first)
        case ast.Call(func=ast.Attribute(value=mapping, attr="items" | "keys" | "values")):
            return isinstance(mapping, ast.Dict) or _is_constant(mapping)
    return False
