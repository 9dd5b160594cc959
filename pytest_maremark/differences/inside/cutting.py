"""Cutting scripts out of a function of the tests, as it runs.

A script ends in an expression that one statement evaluates, such as a side of an assertion. Before it stand the earlier
statements that made or changed its variables. A variable that none of them made, such as a parameter, is written by its
value. If that has no source, the script names the variable, and can run only where it exists.

Whatever is cut wrongly does no harm. Both trees run the same text, and one that gets to no changed code is dropped.
"""

import ast
import copy
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from pytest_maremark.differences import thresholds
from pytest_maremark.measuring.values.attributes import attributes_of
from pytest_maremark.session.codes import NOT_PYTHON, read_file, syntax_of

from .writing import Writer

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_COPIED_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Delete, ast.Expr, ast.Import, ast.ImportFrom)
"""Beside definitions, only these stand in a script. A block that has run is there as its single statements."""
_IMMUTABLE = (type(None), bool, int, float, str, bytes, type, FunctionType, ModuleType)
_DOES_WORK = (ast.Call, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Compare, ast.JoinedStr, ast.Name)


class Body(NamedTuple):
    """The statements of one function, without those of the functions and classes inside it."""

    statements: list[ast.stmt]
    numbers_by_line: dict[int, int]
    """For each line, the position in `statements` of the innermost one that spans it."""
    decorators: list[str]
    """The source of those that may set something up."""


def body_of(code: CodeType) -> Body | None:
    """Returns None for code that is no function of a readable file, such as a lambda or a doctest."""
    return _bodies_in(code.co_filename).get((code.co_name, code.co_firstlineno))


@functools.cache
def _bodies_in(file: str) -> dict[tuple[str, int], Body]:
    try:
        module = syntax_of(read_file(file))
    except NOT_PYTHON:
        return {}
    bodies = {}
    for function in ast.walk(module):
        if isinstance(function, _Function):
            statements = list(_statements_inside(function))
            numbers_by_line = {}
            for number, statement in enumerate(statements):
                lines = range(_first_line_of(statement), (statement.end_lineno or statement.lineno) + 1)
                numbers_by_line.update(dict.fromkeys(lines, number))
            decorators = [text for text in map(ast.unparse, function.decorator_list) if "parametrize" not in text]
            bodies[function.name, _first_line_of(function)] = Body(statements, numbers_by_line, decorators)
    return bodies


def _first_line_of(statement: ast.stmt) -> int:
    return int(min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ()))))


def _statements_inside(node: ast.AST) -> Iterator[ast.stmt]:
    """Yields them in the order of the source, so that each comes before those inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, ast.expr | _Definition):
            yield from _statements_inside(child)


def is_an_assertion(statement: ast.stmt) -> bool:
    """Whether it is an `assert`, or a call such as unittest's `assertEqual` and NumPy's `assert_allclose`."""
    match statement:
        case ast.Assert():
            return True
        case ast.Expr(value=ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name))):
            return name.startswith("assert")
    return False


def expressions_of(statement: ast.stmt) -> list[ast.expr]:
    """Returns the expressions whose values show what a statement has got from the project."""
    match statement:
        case ast.Assert(test=test) | ast.If(test=test) | ast.While(test=test):
            expressions = list(_operands_of(test))
        case ast.Expr(value=ast.Call(args=arguments) as call) if is_an_assertion(statement):
            expressions = list(arguments)
            if "Raises" in ast.unparse(call.func):  # The function to call follows the exception, and any pattern.
                function_at = 2 if "Regex" in ast.unparse(call.func) else 1
                called = arguments[function_at:]
                expressions = [ast.Call(called[0], called[1:], call.keywords)] if called else []
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript() as target]) | ast.AugAssign(target=target):
            expressions = _holder_of(target)
        case ast.Delete(targets=[target]):
            expressions = _holder_of(target)
        case ast.Expr(value=value) | ast.Assign(value=value) | ast.For(iter=value):
            expressions = [value]
        case ast.AnnAssign(value=ast.expr() as value) | ast.Return(value=ast.expr() as value):
            expressions = [value]
        case _:
            expressions = []
    return [expression for expression in expressions if _does_work(expression)]


def sets_something_up(statement: ast.stmt) -> bool:
    """Whether it may change what later calls do, in another way than through a variable."""
    if isinstance(statement, ast.With | ast.AsyncWith):
        return not any(re.search("raises|warns|subTest", ast.unparse(item), re.IGNORECASE) for item in statement.items)
    is_a_call = isinstance(statement, ast.Expr) and not isinstance(statement.value, ast.Constant)
    return changes_its_subject(statement) or (is_a_call and not is_an_assertion(statement))


def changes_its_subject(statement: ast.stmt) -> bool:
    """Whether it is like `doc[key] = value`, and so has to run before its expression is evaluated."""
    if isinstance(statement, ast.Assign):
        return isinstance(statement.targets[0], ast.Attribute | ast.Subscript)
    return isinstance(statement, ast.AugAssign | ast.Delete)


def _holder_of(target: ast.expr) -> list[ast.expr]:
    while isinstance(target, ast.Attribute | ast.Subscript):
        target = target.value
    return [ast.Name(target.id, ast.Load())] if isinstance(target, ast.Name) else []


def _operands_of(test: ast.expr) -> Iterator[ast.expr]:
    """Yields what a condition compares. Two objects may be compared by the project's own code, so that stays too."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield from _operands_of(operand)
        case ast.BoolOp(values=values):
            for value in values:
                yield from _operands_of(value)
        case ast.Compare(left=left, comparators=comparators):
            yield from (left, *comparators, test)
        case _:
            yield test


def _does_work(expression: ast.expr) -> bool:
    if isinstance(expression, ast.Starred | ast.Yield | ast.YieldFrom):
        return False
    return any(isinstance(node, _DOES_WORK) for node in ast.walk(expression))


def names_read_by(*nodes: ast.AST) -> set[str]:
    names = set()
    for root in nodes:
        for node in ast.walk(root):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
                names.add(node.id)
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                names.add(node.target.id)
    return names


def _names_bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _Definition):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    parts: list[ast.AST] = [statement]
    if not isinstance(statement, _COPIED_STATEMENTS):  # Only the head of a block counts, as the target of a `for`.
        parts = [child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr | ast.withitem)]
    names = set()
    for part in parts:
        names |= {node.id for node in ast.walk(part) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return names


def statements_behind(expression: ast.expr, earlier: Sequence[ast.stmt], values: Mapping[str, Any]) -> list[ast.stmt]:
    """Returns those of the statements that have run which made or may have changed the expression's variables."""
    needed = names_read_by(expression) & values.keys()
    statements: list[ast.stmt] = []
    for statement in reversed(earlier):
        bound = _names_bound_by(statement) & needed
        needed -= bound
        if not isinstance(statement, (*_COPIED_STATEMENTS, _Definition)) or is_an_assertion(statement):
            continue
        read = names_read_by(statement) & values.keys()
        mutable = {name for name in (read & needed) - {"self"} if not isinstance(values[name], _IMMUTABLE)}
        may_change_one = bool(mutable) and (isinstance(statement, ast.Expr) or changes_its_subject(statement))
        if bound or may_change_one or _attribute_set_by(statement) in _attributes_read_by(expression, *statements):
            statements.append(statement)
            needed |= read
    return statements[::-1]


def _attribute_set_by(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Assign(targets=[ast.Attribute(value=ast.Name(id="self"), attr=name)]):
            return name
    return None


def _attributes_read_by(*nodes: ast.AST) -> set[str]:
    names = set()
    for root in nodes:
        for node in ast.walk(root):
            match node:
                case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Load()):
                    names.add(name)
    return names


class Cut(NamedTuple):
    source: str
    variables: frozenset[str]
    """The local variables that it names, and does not make."""


def script_of(
    statements: Iterable[ast.stmt],
    expression: ast.expr,
    local_values: Mapping[str, Any],
    global_values: Mapping[str, Any],
    writer: Writer,
) -> Cut:
    """Returns the statements and the expression, after an assignment for each variable that can be written."""
    body = [copy.deepcopy(statement) for statement in (*statements, ast.Expr(expression))]
    module = ast.Module(body, type_ignores=[])
    if "self" in local_values and not any(isinstance(statement, _Definition) for statement in body):
        set_here = {_attribute_set_by(statement) for statement in body}
        _AttributesAsValues(local_values["self"], set_here, writer).visit(module)

    unbound: set[str] = set()
    bound: set[str] = set()
    for statement in module.body:
        unbound |= names_read_by(statement) - bound - _inner_variables_of(statement)
        bound |= _names_bound_by(statement)

    assignments = []
    variables = set()
    for name in sorted(unbound):
        is_local = name in local_values
        value = local_values[name] if is_local else global_values.get(name)
        is_data = is_local or (value is not None and not callable(value) and not isinstance(value, ModuleType))
        source = writer.source_of(value) if is_data else None
        if source and source != name:
            assignments.append(f"{name} = {source}")
        elif is_local:
            variables.add(name)
    return Cut("\n".join([*assignments, ast.unparse(ast.fix_missing_locations(module))]), frozenset(variables))


def _inner_variables_of(statement: ast.stmt) -> set[str]:
    """Returns the parameters of its lambdas and functions, and the variables of its comprehensions."""
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.comprehension):
            names |= {target.id for target in ast.walk(node.target) if isinstance(target, ast.Name)}
    return names


class _AttributesAsValues(ast.NodeTransformer):
    """Writes `self.text` by its value, since a test's `setUp` keeps there what another test has in variables."""

    def __init__(self, test_case: object, left_out: set[str | None], writer: Writer) -> None:
        stored = {**vars(type(test_case)), **attributes_of(test_case, public=False)}
        self._values = {name: value for name, value in stored.items() if name not in left_out and not callable(value)}
        self._writer = writer

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Load()) if name in self._values:
                source = self._writer.source_of(self._values[name])
                if source:
                    return ast.parse(source, mode="eval").body
        return self.generic_visit(node)


def is_short(statements: Sequence[ast.stmt]) -> bool:
    return len(statements) <= thresholds.MOST_STATEMENTS_OF_A_SCRIPT
