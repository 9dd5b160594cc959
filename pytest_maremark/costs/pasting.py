"""The few lines of a benchmark that would keep watch on one call of a test."""

import ast
import copy

from pytest_maremark.source.reach.units import Function, Unit

_MOST_LINES = 10
_WITH_VARIABLES_OF_THEIR_OWN = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def benchmark_from(test: Unit | None, statement: str, function: str) -> str:
    """Returns the test as far as this statement, with the statement's call given to `bench`."""
    if test is None or not isinstance(test.node, Function):
        return ""
    node, name = copy.deepcopy(test.node), function.rpartition("::")[2].removesuffix(".__init__").rpartition(".")[2]
    if test.owner and getattr(test.owner.node, "bases", None):  # a unittest method cannot take `bench`
        return f"@pytest.mark.benchmark  # on {test.name}"
    if not _cut_at(node.body, statement, name, is_async=isinstance(node, ast.AsyncFunctionDef)):
        return f"@pytest.mark.benchmark  # on {test.name}"
    node.name += "_speed"
    is_drawn = "given" in test.texts.header  # Hypothesis fills the last parameters, and `mock.patch` the first
    place = int(test.owner is not None) if is_drawn else len(node.args.args) - len(node.args.defaults)
    node.args.args.insert(place, ast.arg("bench"))
    source = ast.unparse(ast.fix_missing_locations(node))
    return source if source.count("\n") < _MOST_LINES else f"@pytest.mark.benchmark  # on {test.name}"


def _cut_at(block: list[ast.stmt], statement: str, name: str, *, is_async: bool) -> bool:
    for place, node in enumerate(block):
        if isinstance(node, ast.With | ast.AsyncWith) and _cut_at(node.body, statement, name, is_async=is_async):
            block[:] = [*filter(_prepares, block[:place]), node]
            return "raises" not in ast.unparse(node).partition("\n")[0]
        if statement in ("", ast.unparse(node)) and (call := _call_of(node, name, is_known=bool(statement))):
            timed: ast.expr = ast.Call(ast.Name("bench"), [call.func, *call.args], call.keywords)
            is_awaited = is_async and any(isinstance(one, ast.Await) and one.value is call for one in ast.walk(node))
            block[:] = [*filter(_prepares, block[:place]), ast.Expr(ast.Await(timed) if is_awaited else timed)]
            return True
    return False


def _prepares(node: ast.stmt) -> bool:
    return not (isinstance(node, ast.Assert) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)))


def _call_of(statement: ast.stmt, name: str, *, is_known: bool) -> ast.Call | None:
    """Returns the call of this name, or the only call of a statement that is known to make it."""
    calls, nodes = [], list[ast.AST]([statement])
    for node in nodes:
        if isinstance(node, ast.Call):
            calls.append(node)
        if not isinstance(node, _WITH_VARIABLES_OF_THEIR_OWN):
            nodes += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt))
    named = (call for call in calls if getattr(call.func, "id", getattr(call.func, "attr", "")) == name)
    return next(named, calls[0] if is_known and len(calls) == 1 else None)
