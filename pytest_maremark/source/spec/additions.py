"""Says which statements can be added to a property without weakening the checks that it had.

An added assertion is not always harmless. It may skip the example, change a value that a later assertion reads, use up
an iterator, or fail inside a block that catches failures. Names are matched by their spelling alone.

A *part* (`parts.py`) is one thing that the property depends on, such as its function, a helper or an import.
"""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .helpers import EXPECTS_A_FAILURE
from .parts import Parts
from .syntax import Function, called_name, last_name, names_in, walk_all

MAY_SKIP_CHECKS = {
    *("assume", "reject", "draw"),
    *("skip", "skipTest", "SkipTest", "xfail", "importorskip"),
    *("exit", "_exit"),
}
"""These may end an example or a test early without failing it, or change what is drawn for it."""
_CHANGES_STATE = {
    *("append", "clear", "discard", "extend", "insert", "next", "pop", "popitem", "popleft", "remove", "reverse"),
    *("setattr", "delattr", "setdefault", "setitem", "setenv", "sort", "update", "exec", "eval", "globals", "patch"),
}
_CHECKS_OR_REPORTS = re.compile(r"_*(assert|check|verify).*|note|event")
_CATCHING_MANAGER = re.compile("raises|suppress|assertRaises")
_CONSUMES_AN_ITERATOR = ("list", "tuple", "set", "dict", "sorted", "sum", "min", "max", "all", "any", "join")
_CHECKS_EACH_ELEMENT = ("all", "any")


class _Definition(NamedTuple):
    """The name of one part, and the names that it uses."""

    name: str
    uses: set[str]


class Hazards:
    """What the new version of a property, taken as a whole, says about where an addition is safe."""

    def __init__(self, parts: Parts) -> None:
        nodes: list[ast.AST] = []
        definitions = []
        for part in parts.values():
            nodes.extend(walk_all(part.statements))
            # An import has no statements. Its text ends in what it imports, as in "suppose is hypothesis.assume".
            imported_name = part.text.rpartition(".")[2]
            definitions.append(_Definition(part.name, names_in(part.statements) | {imported_name}))

        self._unsafe_names = _unsafe_names(nodes, definitions)
        self._functions_defined_twice = _functions_defined_twice(nodes)
        self.caught_names = _caught_names(nodes, definitions)
        """The names that are used where a failure is caught. A new check in such a function may hide an old one."""
        self.lists_of_cases = _lists_of_cases(nodes)
        """The variables that are read only as the cases of a `parametrize`, and so may safely grow."""

    def is_harmless_check(self, statement: ast.stmt) -> bool:
        """Says whether the statement only checks, and can neither skip other checks nor change what they see."""
        if isinstance(statement, Function) and statement.name in self._functions_defined_twice:
            return False  # It may replace the other function of that name.
        if any(isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom) for node in ast.walk(statement)):
            return False
        names = names_in([statement])
        if names & self._unsafe_names or names & _CHANGES_STATE:
            return False
        return _only_checks(statement)


def _unsafe_names(nodes: list[ast.AST], definitions: list[_Definition]) -> set[str]:
    """Returns the names whose use may skip checks or change shared state, directly or through other definitions."""
    unsafe = set(MAY_SKIP_CHECKS)
    for node in nodes:
        if isinstance(node, Function) and _changes_more_than_its_locals(node):
            unsafe.add(node.name)
    while True:
        users = {definition.name for definition in definitions if definition.uses & unsafe}
        if users <= unsafe:
            return unsafe
        unsafe |= users


def _caught_names(nodes: list[ast.AST], definitions: list[_Definition]) -> set[str]:
    """Returns the names in blocks that catch failures, and all the names that their definitions lead to."""
    caught: set[str] = set()
    for node in nodes:
        if catches_failures(node):
            caught |= names_in(getattr(node, "body", ()))
    while True:
        used: set[str] = set()
        for definition in definitions:
            if definition.name in caught:
                used |= definition.uses
        if used <= caught:
            return caught
        caught |= used


def _lists_of_cases(nodes: list[ast.AST]) -> set[str]:
    """Returns the variables that nothing reads but `parametrize(names, cases)`, as its second argument."""
    case_arguments = set()
    for node in nodes:
        cases = cases_of_parametrize(node)
        if cases is not None:
            case_arguments.add(cases)

    read_as_cases = set()
    read_otherwise = set()
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            if node in case_arguments:
                read_as_cases.add(node.id)
            else:
                read_otherwise.add(node.id)
    return read_as_cases - read_otherwise


def cases_of_parametrize(node: ast.AST) -> ast.expr | None:
    """Returns `cases` if the node is `parametrize(names, cases)`, and otherwise None."""
    if isinstance(node, ast.Call) and called_name(node) == "parametrize" and len(node.args) > 1:
        return node.args[1]
    return None


def _functions_defined_twice(nodes: list[ast.AST]) -> set[str]:
    # One statement may be in several parts, and must count once.
    functions = {node for node in nodes if isinstance(node, Function)}
    counts = Counter(function.name for function in functions)
    return {name for name, count in counts.items() if count > 1}


def _changes_more_than_its_locals(function: Function) -> bool:
    """Says whether the function declares a global, or may change an object that none of its own variables holds."""
    nodes = list(ast.walk(function))
    local_names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    for node in nodes:
        if isinstance(node, ast.Global):
            return True
        if isinstance(node, ast.Name):
            if node.id in _CHANGES_STATE and node.id not in local_names:
                return True
        elif isinstance(node, ast.Attribute | ast.Subscript):
            changes_its_object = last_name(node) in _CHANGES_STATE or not isinstance(node.ctx, ast.Load)
            is_on_a_local = isinstance(node.value, ast.Name) and node.value.id in local_names
            if changes_its_object and not is_on_a_local:
                return True
    return False


def _only_checks(statement: ast.stmt) -> bool:
    """Says whether the statement has the form of a check, or of an assignment that prepares one."""
    match statement:
        case ast.Assert():
            return True
        case ast.Expr(value=ast.Call() as call):
            return bool(_CHECKS_OR_REPORTS.fullmatch(called_name(call)))
        case ast.Assign(targets=targets):
            return not any(isinstance(node, ast.Attribute | ast.Subscript) for node in walk_all(targets))
        case ast.With(items=[item], body=body) if called_name(item.context_expr) in EXPECTS_A_FAILURE:
            return all(isinstance(inner, ast.Expr) for inner in body)
        case ast.If(body=body, orelse=orelse) | ast.For(body=body, orelse=orelse):
            return all(_only_checks(inner) for inner in (*body, *orelse))
    if not is_invariant(statement):
        return False
    return all(_only_checks(inner) for inner in getattr(statement, "body", ()))


def is_invariant(statement: ast.stmt) -> bool:
    """Says whether it defines an `@invariant` of a Hypothesis state machine, with no other decorator."""
    decorator_names = [called_name(decorator) for decorator in getattr(statement, "decorator_list", ())]
    return decorator_names == ["invariant"]


def catches_failures(node: ast.AST) -> bool:
    """Says whether the node is a `try`, or a block such as `with pytest.raises(...)`.

    Inside one, a new failure would end the block before the old assertions, and count as a pass.
    """
    if isinstance(node, ast.With | ast.AsyncWith):
        return any(_CATCHING_MANAGER.match(name) for name in names_in(node.items))
    return isinstance(node, ast.Try | ast.TryStar)


def may_exhaust_an_iterator(added: ast.stmt, *, before: Sequence[ast.stmt], after: Sequence[ast.stmt]) -> bool:
    """Says whether the added statement goes through a result from `before` over which a statement `after` it loops.

    The result may be an iterator, and an old loop over a spent iterator checks nothing.
    """
    results: set[str] = set()
    for statement in before:
        if isinstance(statement, ast.Assign):
            results |= names_in(statement.targets)

    consumed = _names_looped_over([added], _CONSUMES_AN_ITERATOR)
    for node in ast.walk(added):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
            searched = node.comparators[0]
            consumed |= names_in([searched])

    needed_later = _names_looped_over(after, _CHECKS_EACH_ELEMENT)
    return bool(results & consumed & needed_later)


def _names_looped_over(statements: Sequence[ast.stmt], consumers: tuple[str, ...]) -> set[str]:
    """Returns the names in what these statements iterate over, and in their calls of one of `consumers`."""
    names: set[str] = set()
    for node in walk_all(statements):
        if isinstance(node, ast.For | ast.comprehension):
            names |= names_in([node.iter])
        elif isinstance(node, ast.Call) and called_name(node) in consumers:
            names |= names_in([node])
    return names
