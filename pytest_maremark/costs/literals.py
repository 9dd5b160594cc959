"""The strings in a patch's changed code, from which the search of growth makes inputs and learns of patterns.

A *unit* is a function, a class or a statement of a module (see `source/reach/units.py`).
"""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_maremark.source.reach.units import Unit

_TAKES_A_PATTERN = {"compile", "match", "fullmatch", "search", "findall", "finditer", "sub", "subn", "split"}


class Literal(NamedTuple):
    text: str
    """Bytes are read as Latin-1."""
    change: str
    line: int
    function_of_re: str = ""
    """The string is passed straight to this function of `re`, such as "compile"."""
    flags: int = 0
    """These flags stand in that call."""


def literals_in(units: Sequence[Unit]) -> Iterator[Literal]:
    """Yields the strings of these units, without docstrings and the messages of errors."""
    for unit in units:
        nodes = list(ast.walk(unit.node))
        prose: set[ast.AST] = set()
        uses_by_pattern: dict[ast.AST, tuple[str, int]] = {}
        for node in nodes:
            if isinstance(node, ast.Expr):
                prose.add(node.value)
            elif isinstance(node, ast.Raise):
                prose.update(ast.walk(node))
            elif isinstance(node, ast.Call) and _function_of_re(node):
                uses_by_pattern[node.args[0]] = (_function_of_re(node), _flags_in(node))

        for node in nodes:
            if not isinstance(node, ast.Constant) or node in prose:
                continue
            value = node.value.decode("latin-1") if isinstance(node.value, bytes) else node.value
            if isinstance(value, str) and value:
                yield Literal(value, unit.id, node.lineno, *uses_by_pattern.get(node, ("", 0)))


def texts_in(units: Sequence[Unit]) -> list[str]:
    return list(dict.fromkeys(literal.text for literal in literals_in(units)))


def _function_of_re(call: ast.Call) -> str:
    match call.func:
        case ast.Attribute(value=ast.Name(id="re"), attr=name) if name in _TAKES_A_PATTERN and call.args:
            return name
    return ""


def _flags_in(call: ast.Call) -> int:
    flags = 0
    for node in ast.walk(call):
        match node:
            case ast.Attribute(value=ast.Name(id="re"), attr=name) if name in re.RegexFlag.__members__:
                flags |= re.RegexFlag[name]
    return int(flags)
