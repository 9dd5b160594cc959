"""Learning whether a few functions run, without a tracer. Before Python 3.12, one makes a test three times as slow."""

import ast
import gc
import importlib.util
import os
import sys
import warnings
from collections.abc import Sequence
from types import CodeType, FunctionType

from ..experiment.work import codes_in
from .units import Function

Place = tuple[str, int]
"""A file, and the first line of a function's code."""

ARE_NEEDED = sys.version_info < (3, 12)
EVENT = "object.__getattr__"
# Reading a function's code raises that audit event, in any thread, and needs no name that a test could replace.
_PROBE = "(lambda: 0).__code__"
_COMPILE_BYTECODE = ("numba", "torch")
"""These may refuse a function with a probe."""


def place_probes(tree: str, places: Sequence[Place]) -> list[CodeType] | None:
    """Returns their new code; None unless every one of these functions exists by now, and has its probe."""
    if any(name in sys.modules or importlib.util.find_spec(name) for name in _COMPILE_BYTECODE):
        return None
    wanted = {(os.path.join(tree, *path.split("/")), line) for path, line in places}
    codes = {
        (file, code.co_firstlineno, code.co_name): code
        for file in {file for file, _ in wanted}
        for code in codes_in(_compiled(file, {line for other, line in wanted if other == file}))
        if (file, code.co_firstlineno) in wanted and not code.co_name.startswith("<")
    }
    placed = set()
    for function in (one for one in gc.get_objects() if type(one) is FunctionType):
        own = function.__code__
        code = codes.get((own.co_filename, own.co_firstlineno, own.co_name))
        # Else a tool has rewritten it, or its file changed.
        if code and code.co_freevars == own.co_freevars and {*code.co_names} == {*own.co_names, "__code__"}:
            function.__code__ = code
            placed.add((own.co_filename, own.co_firstlineno))
    return list(codes.values()) if placed == wanted else None


def _compiled(file: str, lines: set[int]) -> CodeType:
    with open(file, "rb") as source, warnings.catch_warnings(action="ignore"):
        module = ast.parse(source.read())
        for node in ast.walk(module):
            if isinstance(node, Function) and min(one.lineno for one in (node, *node.decorator_list)) in lines:
                probe = ast.parse(_PROBE).body[0]
                for part in ast.walk(probe):
                    ast.copy_location(part, node.body[0])
                node.body.insert(ast.get_docstring(node) is not None, probe)
        return compile(module, file, "exec", dont_inherit=True)
