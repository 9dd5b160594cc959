"""Writing the few lines of a benchmark that would keep watch on one call of a test, for the user to paste."""

import ast
import copy

from pytest_maremark.source.reach.units import Function, Unit

from . import thresholds
from .ids import name_in_a_call

_INNER_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
"""A call inside one of these may use variables that do not exist outside it."""


def benchmark_from(test: Unit | None, statement: str, function: str, *, leaves_traces: bool) -> str:
    """Returns the test as far as this statement, with the statement's call of the function given to `bench`.

    Where that cannot be done in a few lines, it returns the advice to mark the whole test as a benchmark. So it does if
    the test `leaves_traces`, as in a database: `bench` repeats the call alone, and the second one might fail on those.
    """
    if test is None or not isinstance(test.node, Function):
        return ""
    advice = f"@pytest.mark.benchmark  # on {test.name}"
    may_be_unittests = test.owner and getattr(test.owner.node, "bases", None)  # Its methods cannot take `bench`.
    if leaves_traces or may_be_unittests:
        return advice

    definition = copy.deepcopy(test.node)
    _, _, qualified_name = function.rpartition("::")
    is_async = isinstance(definition, ast.AsyncFunctionDef)
    if not _cut_at(definition.body, statement, name_in_a_call(qualified_name), is_async=is_async):
        return advice
    definition.name += "_speed"
    definition.args.args.insert(_position_for_bench(test, definition.args), ast.arg("bench"))
    source = ast.unparse(ast.fix_missing_locations(definition))
    return source if source.count("\n") < thresholds.MOST_LINES_TO_PASTE else advice


def _position_for_bench(test: Unit, parameters: ast.arguments) -> int:
    """Hypothesis fills a test's last parameters and `mock.patch` its first, so `bench` must go at the other end."""
    if "given" in test.texts.header:
        is_a_method = test.owner is not None
        return 1 if is_a_method else 0
    return len(parameters.args) - len(parameters.defaults)


def _cut_at(block: list[ast.stmt], statement: str, name: str, *, is_async: bool) -> bool:
    """Edits the block so that it ends with the timed call. Returns whether that has made a usable benchmark.

    An empty `statement` stands for the first one that calls this name.
    """
    for position, node in enumerate(block):
        if isinstance(node, ast.With | ast.AsyncWith) and _cut_at(node.body, statement, name, is_async=is_async):
            _end_with(block, position, node)
            header, _, _ = ast.unparse(node).partition("\n")
            return "raises" not in header  # A call that is expected to raise makes no benchmark.
        if statement not in ("", ast.unparse(node)):
            continue
        call = _call_in(node, name, is_known_to_call_it=bool(statement))
        if call:
            timed_call: ast.expr = ast.Call(ast.Name("bench"), [call.func, *call.args], call.keywords)
            if is_async and _is_awaited(call, node):
                timed_call = ast.Await(timed_call)
            _end_with(block, position, ast.Expr(timed_call))
            return True
    return False


def _end_with(block: list[ast.stmt], position: int, last: ast.stmt) -> None:
    """Replaces all from this position on by one statement. What prepares nothing for it is dropped."""
    preparation = [node for node in block[:position] if _may_prepare(node)]
    block[:] = [*preparation, last]


def _may_prepare(node: ast.stmt) -> bool:
    """Even an assertion may, as `assert client.log_in()` does."""
    if isinstance(node, ast.Assert):
        return any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node))
    is_a_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return not is_a_docstring


def _is_awaited(call: ast.Call, statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Await) and node.value is call for node in ast.walk(statement))


def _call_in(statement: ast.stmt, name: str, *, is_known_to_call_it: bool) -> ast.Call | None:
    """Returns the outermost call of this name, or else the only call of a statement that is known to make it."""
    calls = _calls_in(statement)
    for call in calls:
        if _name_called_by(call) == name:
            return call
    if is_known_to_call_it and len(calls) == 1:
        return calls[0]
    return None


def _calls_in(statement: ast.stmt) -> list[ast.Call]:
    """Returns a statement's calls, the outermost first, without those in inner statements or inner scopes."""
    calls = []
    queue: list[ast.AST] = [statement]
    for node in queue:  # The queue grows as it is walked.
        if isinstance(node, ast.Call):
            calls.append(node)
        if not isinstance(node, _INNER_SCOPES):
            queue += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)]
    return calls


def _name_called_by(call: ast.Call) -> str:
    if isinstance(call.func, ast.Name):
        return call.func.id
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return ""
