"""Takes out of the spec's syntax what cannot change a test's meaning, so that editing it changes no hash.

That is annotations, the ids of parametrized cases, Hypothesis's deadline, the registration of markers, and *labels*.
A label is a marker such as `@pytest.mark.slow`, which neither changes what its test checks nor is read by the spec.
"""

import ast
import re
from collections.abc import Callable

from .syntax import Definition, Function, called_name, parameters_of

_READS_ANNOTATIONS = re.compile(r"register|validat|typecheck|beartype|given\(.*(\.\.\.|infer)")
"""Matches the text of a decorator that acts on the annotations of its function."""
_MEANINGFUL_MARKERS = {"parametrize", "filterwarnings", "maremark", "benchmark", "skip", "skipif", "xfail"}
"""These are never labels, even without arguments."""
_LABELS_WITH_ARGUMENTS = {"timeout", "xdist_group", "order", "issue"}
"""Any other marker that has arguments is taken to mean something."""


class Neutraliser(ast.NodeTransformer):
    """Changes the syntax in place. `visit` returns None for a statement of which nothing is left."""

    def __init__(self, is_marker_read: Callable[[str], bool]) -> None:
        """`is_marker_read` says whether the spec asks for a marker of this name, as `get_closest_marker` does."""
        self._is_marker_read = is_marker_read
        self._is_in_class_body = False

    def _visit_definition(self, node: Definition) -> ast.AST | None:
        was_in_class_body = self._is_in_class_body
        self._is_in_class_body = isinstance(node, ast.ClassDef)
        self.generic_visit(node)
        self._is_in_class_body = was_in_class_body

        node.decorator_list = [decorator for decorator in node.decorator_list if self._has_meaning(decorator)]
        if isinstance(node, Function):
            _remove_unread_annotations(node)
        if node.name == "pytest_configure" and not node.body:  # The hook did nothing but register markers.
            return None
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = _visit_definition

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        if self._is_in_class_body:  # Here an annotation may declare a field, as in a dataclass.
            return node
        if node.value is None:
            return None
        plain_assignment = ast.copy_location(ast.Assign([node.target], node.value), node)
        return self.visit_Assign(plain_assignment)

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        if ast.unparse(node.targets[0]) != "pytestmark":
            return self.generic_visit(node)
        markers = node.value.elts if isinstance(node.value, ast.List | ast.Tuple) else [node.value]
        meaningful = [marker for marker in markers if not self._is_label(marker)]
        node.value = ast.List(meaningful, ast.Load())
        return node if meaningful else None

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        if registers_a_marker(node.value):
            return None
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST | None:
        values = [getattr(statement, "value", statement) for statement in node.body]
        only_registers_markers = bool(values) and all(registers_a_marker(value) for value in values)
        if only_registers_markers and not node.orelse:
            return None
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = called_name(node)
        if name == "settings" and ast.unparse(node.func) in ("settings", "hypothesis.settings"):
            _remove_keyword(node, "deadline")  # The gate runs properties with no deadline.
        elif name == "parametrize":
            _remove_keyword(node, "ids")
        return self.generic_visit(node)

    def _has_meaning(self, decorator: ast.expr) -> bool:
        # An empty `settings()` is what `visit_Call` leaves of `settings(deadline=...)`.
        return not self._is_label(decorator) and ast.unparse(decorator) != "settings()"

    def _is_label(self, node: ast.AST) -> bool:
        marker = node.func if isinstance(node, ast.Call) else node
        if not isinstance(marker, ast.Attribute) or called_name(marker.value) != "mark":
            return False
        name = marker.attr
        has_arguments = isinstance(node, ast.Call) and bool(node.args or node.keywords)
        if name in _MEANINGFUL_MARKERS or (has_arguments and name not in _LABELS_WITH_ARGUMENTS):
            return False
        return not self._is_marker_read(name)


def registers_a_marker(node: ast.AST) -> bool:
    """Says whether the node is a call such as `config.addinivalue_line("markers", "slow")`."""
    return isinstance(node, ast.Call) and ".addinivalue_line('markers'," in ast.unparse(node)


def _remove_unread_annotations(function: Function) -> None:
    if any(_READS_ANNOTATIONS.search(ast.unparse(decorator)) for decorator in function.decorator_list):
        return
    function.returns = None
    for parameter in parameters_of(function.args):
        parameter.annotation = None


def _remove_keyword(call: ast.Call, name: str) -> None:
    call.keywords = [keyword for keyword in call.keywords if keyword.arg != name]
