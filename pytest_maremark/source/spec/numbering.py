"""Replaces the names of local variables by numbers, so that renaming one changes no hash.

The walk follows Python's scopes. On entering a function or a comprehension, each of its locals gets the next number,
as `<0>`, `<1>` and so on, in the order of first assignment. Most parameters keep their names, since pytest finds
fixtures by them and callers may pass them by keyword.

The numbers are part of the hashed text, so the order in which they are given out must stay as it is.
"""

import ast
import copy
import itertools
from collections.abc import Container, Iterable, Iterator, Mapping

from .syntax import Function, called_name, parameters_of

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Scope = Mapping[str, str]
"""For each local that is visible, its new name."""
_READS_LOCALS_BY_NAME = {"locals", "eval", "exec", "vars"}


def with_locals_numbered(statement: ast.stmt) -> ast.stmt:
    """Returns a copy with numbers for its locals. They keep their names if the statement may look them up as text."""
    statement = copy.deepcopy(statement)
    if not any(called_name(node) in _READS_LOCALS_BY_NAME for node in ast.walk(statement)):
        _rename_locals(statement, {}, itertools.count())
    return statement


def _rename_locals(node: ast.AST, scope: _Scope, numbers: Iterator[int]) -> None:
    """Renames the locals in the node, which lies in `scope`, and in everything inside it."""
    inner_scope = scope
    # Python evaluates some children of a function or a comprehension in the scope around it.
    evaluated_outside: list[ast.AST] = []
    if isinstance(node, ast.Name):
        node.id = scope.get(node.id, node.id)
    elif isinstance(node, ast.ExceptHandler) and node.name:
        node.name = scope.get(node.name, node.name)
    elif isinstance(node, _Comprehension):
        targets = [generator.target for generator in node.generators]
        inner_scope = _nested_scope(scope, numbers, numbered=_assigned_names(targets), hidden=())
        evaluated_outside = [node.generators[0].iter]
    elif isinstance(node, ast.ClassDef):
        attributes = set(_assigned_names(node.body))
        inner_scope = _nested_scope(scope, numbers, numbered=(), hidden=attributes)
    elif isinstance(node, Function | ast.Lambda):
        inner_scope = _scope_of_function(node, scope, numbers)
        _rename_parameters(node, inner_scope)
        evaluated_outside = [node.args, *_decorators_of(node)]

    for child in evaluated_outside:
        _rename_locals(child, scope, numbers)
    for child in _children_of(node):
        if child not in evaluated_outside:
            _rename_locals(child, inner_scope, numbers)


def _children_of(node: ast.AST) -> list[ast.AST]:
    """Returns the node's children, with each `for` clause of a comprehension replaced by its own children."""
    children: list[ast.AST] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.comprehension):
            children.extend(ast.iter_child_nodes(child))
        else:
            children.append(child)
    return children


def _nested_scope(outer: _Scope, numbers: Iterator[int], *, numbered: Iterable[str], hidden: Container[str]) -> _Scope:
    """Returns a scope in which the `numbered` names get new numbers, and the `hidden` ones lose their outer numbers."""
    scope = {name: number for name, number in outer.items() if name not in hidden}
    for name in dict.fromkeys(numbered):
        scope[name] = f"<{next(numbers)}>"
    return scope


def _scope_of_function(function: Function | ast.Lambda, outer: _Scope, numbers: Iterator[int]) -> _Scope:
    parameters = {parameter.arg for parameter in parameters_of(function.args)}
    keep_their_names = parameters | _names_bound_without_assignment(function)
    assigned = _assigned_names(ast.iter_child_nodes(function))
    variables = [name for name in assigned if name not in keep_their_names]
    return _nested_scope(outer, numbers, numbered=[*_renamable_parameters(function), *variables], hidden=parameters)


def _rename_parameters(function: Function | ast.Lambda, scope: _Scope) -> None:
    """Renames them in the signature, and where `@given` and `@example` pass them by keyword."""
    for parameter in parameters_of(function.args):
        parameter.arg = scope.get(parameter.arg, parameter.arg)
    for decorator in _decorators_of(function):
        if isinstance(decorator, ast.Call) and called_name(decorator) in ("given", "example"):
            for keyword in decorator.keywords:
                if keyword.arg is not None:
                    keyword.arg = scope.get(keyword.arg, keyword.arg)


def _decorators_of(function: Function | ast.Lambda) -> list[ast.expr]:
    return [] if isinstance(function, ast.Lambda) else function.decorator_list


def _renamable_parameters(function: Function | ast.Lambda) -> list[str]:
    """Returns the parameters that Hypothesis fills, or the only one of a lambda.

    Any other may be asked for by its name, as a fixture is.
    """
    names = [parameter.arg for parameter in parameters_of(function.args)]
    if isinstance(function, ast.Lambda):
        return names if len(names) == 1 else []
    for decorator in function.decorator_list:
        if isinstance(decorator, ast.Call) and called_name(decorator) == "given":
            if decorator.args:  # Positional strategies fill the last parameters.
                return names[-len(decorator.args) :]
            given_by_keyword = {keyword.arg for keyword in decorator.keywords}
            return [name for name in names if name in given_by_keyword]
    return []


def _assigned_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yields the names that these nodes assign in the scope that holds them, and none of an inner scope."""
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.ExceptHandler) and node.name:
            yield node.name
        if not isinstance(node, Function | ast.Lambda | ast.ClassDef | ast.comprehension):
            yield from _assigned_names(ast.iter_child_nodes(node))


def _names_bound_without_assignment(function: Function | ast.Lambda) -> set[str]:
    """Returns the names that it declares global or nonlocal, or binds by an import, a definition or a pattern.

    `_rename_locals` does not rewrite those statements, so the uses of such a name must stay as they are too.
    """
    names: set[str] = set()
    for node in ast.walk(function):
        if isinstance(node, ast.Global | ast.Nonlocal):
            names.update(node.names)
        elif node is not function and not isinstance(node, ast.ExceptHandler):
            name = getattr(node, "asname", None) or getattr(node, "name", None)
            if isinstance(name, str):
                names.add(name)
    return names
