"""Cuts a statement down to what matters to one test, so that its hash outlives a rename, a move or a new neighbour."""

import ast
import copy

from .syntax import Definition, Function, is_fixture, is_test

_CALLED_UNASKED = ("setup", "teardown", "__", "pytest_")
"""pytest, unittest or Python itself calls the methods whose names begin so."""


def narrowed_to_test(statement: ast.stmt, test_names: tuple[str, ...], left_out: list[ast.stmt]) -> ast.stmt:
    """Returns the statement without the test's own names, and without the methods that the test does not need.

    `test_names` are the names of the test's classes and of its function. Each method that is taken out is appended to
    `left_out`, since the test may yet turn out to call it. The statement itself is not changed.
    """
    if isinstance(statement, ast.ClassDef):
        return _narrowed_class(statement, test_names, left_out)
    if isinstance(statement, Function):
        return _anonymous_copy(statement, test_names)
    if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) in test_names:
        # The test is made by an assignment, as in `TestStack = StackMachine.TestCase`.
        return ast.copy_location(ast.Expr(statement.value), statement)
    return statement


def _narrowed_class(original: ast.ClassDef, test_names: tuple[str, ...], left_out: list[ast.stmt]) -> ast.stmt:
    # A base class or a metaclass may call any method, so helpers are only left out of a class that has neither.
    is_plain_test_class = original.name in test_names and not (original.bases or original.keywords)
    needed = []
    for member in original.body:
        is_on_the_way_to_the_test = isinstance(member, Definition) and member.name in test_names
        is_optional = is_test(member) or (is_plain_test_class and _is_helper_method(member))
        if is_optional and not is_on_the_way_to_the_test:
            left_out.append(member)
        else:
            needed.append(member)

    members = [narrowed_to_test(member, test_names, left_out) for member in needed]
    if is_plain_test_class and not original.decorator_list and len(members) == 1:
        # The class adds nothing, so the test hashes as it would at the top of the module.
        return _without_self(members[0])
    narrowed = _anonymous_copy(original, test_names)
    narrowed.body = members
    return narrowed


def _anonymous_copy(definition: Definition, test_names: tuple[str, ...]) -> Definition:
    """Returns a shallow copy, which is called `_` if its name is one of the test's own."""
    definition = copy.copy(definition)
    if definition.name in test_names:
        definition.name = "_"
    return definition


def _is_helper_method(member: ast.stmt) -> bool:
    """Says whether the member is a method that runs only if a test calls it."""
    if not isinstance(member, ast.FunctionDef):
        return False
    return not (member.name.lower().startswith(_CALLED_UNASKED) or is_fixture(member))


def _without_self(member: ast.stmt) -> ast.stmt:
    """Takes `self` from the parameters of a method, which must be a shallow copy already."""
    if isinstance(member, Function):
        member.args = copy.copy(member.args)
        member.args.args = [parameter for parameter in member.args.args if parameter.arg != "self"]
    return member
