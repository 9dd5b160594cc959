"""Taking out of the spec's syntax what cannot change its meaning: annotations, labels, and the names of locals."""

import ast
import copy
import itertools
import re
from collections.abc import Callable, Iterator, Mapping

Function = ast.FunctionDef | ast.AsyncFunctionDef
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_READS_ANNOTATIONS = re.compile(r"register|validat|typecheck|beartype|given\(.*(\.\.\.|infer)")
_MEANINGFUL_MARKERS = {"parametrize", "filterwarnings", "maremark", "benchmark", "skip", "skipif", "xfail"}
_LABELS_WITH_ARGUMENTS = {"timeout", "xdist_group", "order", "issue"}


def called_name(node: ast.AST) -> str:
    """`c`, for `a.b.c(...)` or `a.b.c`."""
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


class Neutraliser(ast.NodeTransformer):
    def __init__(self, is_read: Callable[[str], bool]) -> None:
        """`is_read` says whether the spec asks for a marker of this name."""
        self._is_read = is_read
        self._in_class = False

    def _is_label(self, node: ast.AST) -> bool:
        marker, name = node.func if isinstance(node, ast.Call) else node, called_name(node)
        if not isinstance(marker, ast.Attribute) or called_name(marker.value) != "mark":
            return False
        has_arguments = isinstance(node, ast.Call) and bool(node.args or node.keywords)
        is_plain = name in _LABELS_WITH_ARGUMENTS or not (has_arguments or name in _MEANINGFUL_MARKERS)
        return is_plain and not self._is_read(name)

    def _definition(self, node: Function | ast.ClassDef) -> ast.AST | None:
        outer, self._in_class = self._in_class, isinstance(node, ast.ClassDef)
        self.generic_visit(node)
        self._in_class = outer
        node.decorator_list = [
            one for one in node.decorator_list if not self._is_label(one) and ast.unparse(one) != "settings()"
        ]
        if isinstance(node, Function) and not any(
            map(_READS_ANNOTATIONS.search, map(ast.unparse, node.decorator_list))
        ):
            node.returns = None
            for argument in _parameters(node.args):
                argument.annotation = None
        return None if node.name == "pytest_configure" and not node.body else node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = _definition

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        if self._in_class:  # a field
            return node
        return node.value and self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        if ast.unparse(node.targets[0]) == "pytestmark":
            markers = node.value.elts if isinstance(node.value, ast.List | ast.Tuple) else [node.value]
            node.value = ast.List([one for one in markers if not self._is_label(one)], ast.Load())
            return node if node.value.elts else None
        return self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if registers_a_marker(node.value) else self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST | None:
        only_registers = node.body and all(registers_a_marker(getattr(one, "value", one)) for one in node.body)
        return None if only_registers and not node.orelse else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        # The gate runs with no deadline.
        is_settings = called_name(node) == "settings" and ast.unparse(node.func) in ("settings", "hypothesis.settings")
        ignored = "deadline" if is_settings else "ids" if called_name(node) == "parametrize" else ""
        node.keywords = [one for one in node.keywords if one.arg != ignored]
        return self.generic_visit(node)


def registers_a_marker(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ".addinivalue_line('markers'," in ast.unparse(node)


def with_locals_numbered(statement: ast.stmt) -> ast.stmt:
    statement = copy.deepcopy(statement)
    if {"locals", "eval", "exec", "vars"}.isdisjoint(map(called_name, ast.walk(statement))):
        _number(statement, {}, itertools.count())
    return statement


def _number(node: ast.AST, names: Mapping[str, str], numbers: Iterator[int]) -> None:
    def scope(own: list[str], hidden: set[str]) -> dict[str, str]:
        kept = {name: number for name, number in names.items() if name not in hidden}
        return kept | {name: f"<{next(numbers)}>" for name in dict.fromkeys(own)}

    inner, outside = names, list[ast.AST]()
    if isinstance(node, ast.Name):
        node.id = names.get(node.id, node.id)
    elif isinstance(node, ast.ExceptHandler) and node.name:
        node.name = names.get(node.name, node.name)
    elif isinstance(node, _Comprehension):
        inner = scope([name for one in node.generators for name in _assigned(one.target)], set())
        outside = [node.generators[0].iter]
    elif isinstance(node, ast.ClassDef):
        inner = scope([], {name for one in node.body for name in _assigned(one)})
    elif isinstance(node, Function | ast.Lambda):
        fixed = {one.arg for one in _parameters(node.args)} | set(_otherwise_bound(node))
        assigned = [name for one in ast.iter_child_nodes(node) for name in _assigned(one) if name not in fixed]
        inner = scope([*_drawn_parameters(node), *assigned], {one.arg for one in _parameters(node.args)})
        outside = [node.args, *getattr(node, "decorator_list", ())]
        for argument in _parameters(node.args):
            argument.arg = inner.get(argument.arg, argument.arg)
        for call in outside:
            if called_name(call) in ("given", "example"):
                for keyword in getattr(call, "keywords", ()):
                    keyword.arg = inner.get(keyword.arg, keyword.arg)
    for child in outside:
        _number(child, names, numbers)
    children = list(ast.iter_child_nodes(node))
    for child in children:
        if isinstance(child, ast.comprehension):
            children += ast.iter_child_nodes(child)
        elif child not in outside:
            _number(child, inner, numbers)


def _parameters(arguments: ast.arguments) -> list[ast.arg]:
    starred = filter(None, (arguments.vararg, arguments.kwarg))
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred]


def _drawn_parameters(function: Function | ast.Lambda) -> list[str]:
    """Any other is asked for by its name, as a fixture is."""
    names = [one.arg for one in _parameters(function.args)]
    if isinstance(function, ast.Lambda):
        return names if len(names) == 1 else []
    for call in function.decorator_list:
        if isinstance(call, ast.Call) and called_name(call) == "given":
            by_keyword = {one.arg for one in call.keywords}
            return names[-len(call.args) :] if call.args else [name for name in names if name in by_keyword]
    return []


def _assigned(node: ast.AST) -> Iterator[str]:
    """In the scope that holds this node."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.ExceptHandler) and node.name:
        yield node.name
    if not isinstance(node, Function | ast.Lambda | ast.ClassDef | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _assigned(child)


def _otherwise_bound(function: ast.AST) -> Iterator[str]:
    for node in ast.walk(function):
        if isinstance(node, ast.Global | ast.Nonlocal):
            yield from node.names
        elif node is not function and not isinstance(node, ast.ExceptHandler):
            name = getattr(node, "asname", None) or getattr(node, "name", None)
            yield from [name] if isinstance(name, str) else []
