"""Whether a new version of a spec only asks for more: an assertion, an example, a case, or more examples.

What was added is taken out again, and the rest must be the old version. Whatever is in doubt is a change.
"""

import ast
import copy
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from .neutral import Function, called_name
from .parts import Part, Parts, text_of

_LETS_OFF = {"assume", "reject", "skip", "skipTest", "xfail", "importorskip", "exit", "_exit", "SkipTest", "draw"}
_CHANGES_STATE = {
    *("append", "clear", "discard", "extend", "insert", "next", "pop", "popitem", "popleft", "remove", "reverse"),
    *("setattr", "delattr", "setdefault", "setitem", "setenv", "sort", "update", "exec", "eval", "globals", "patch"),
}
_CHECKS = re.compile(r"_*(assert|check|verify).*|note|event")
_DEFAULT_EFFORT = {"max_examples": 100, "stateful_step_count": 50}


def only_strengthens(old: Parts, new: Parts, *, gained_cases: bool) -> bool:
    in_use = _names_in(statement for part in old.values() for statement in part.statements)

    def is_harmless(added: Part) -> bool:
        if added.kind in ("definition", "import"):  # else it hides what the name stood for, or is a new fixture
            return added.name not in in_use and "fixture" not in _names_in(added.statements)
        return added.kind == "library" or (added.kind == "data" and gained_cases)

    if old.keys() - new.keys() or not all(is_harmless(new[label]) for label in new.keys() - old.keys()):
        return False
    pruner = _Pruner(new)
    return all(part.text == new[label].text or pruner.restores(part, new[label]) for label, part in old.items())


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {called_name(node) for outer in nodes for node in ast.walk(outer)} - {""}


class _Pruner:
    def __init__(self, parts: Parts) -> None:
        nodes = [node for part in parts.values() for statement in part.statements for node in ast.walk(statement)]
        uses = [(part.name, _names_in(part.statements) | set(part.text.split(".")[-1:])) for part in parts.values()]
        self._unsafe = _LETS_OFF | {node.name for node in nodes if isinstance(node, Function) and _changes_others(node)}
        while more := {name for name, used in uses if name not in self._unsafe and used & self._unsafe}:
            self._unsafe |= more
        self._caught = _names_in(one for node in nodes if _catches(node) for one in getattr(node, "body", ()))
        while more := {name for user, used in uses if user in self._caught for name in used} - self._caught:
            self._caught |= more
        cases = {id(one) for node in nodes if _is_parametrize(node) for one in getattr(node, "args", ())[1:2]}
        read = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
        self._lists_of_cases = {one.id for one in read} - {one.id for one in read if id(one) not in cases}
        defined = Counter(node.name for node in set(nodes) if isinstance(node, Function))
        self._defined_twice = {name for name, count in defined.items() if count > 1}
        self._dropped: list[ast.stmt] = []

    def restores(self, old: Part, new: Part) -> bool:
        self._dropped = []
        pruned = self._block(
            old.statements,
            copy.deepcopy(list(new.statements)),
            may_add=old.kind == "library" and old.name not in self._caught,
        )
        stores = (node for one in self._dropped for node in ast.walk(one) if isinstance(node, ast.Name))
        bound = {node.id for node in stores if isinstance(node.ctx, ast.Store)}
        still_read = {node.id for one in pruned for node in ast.walk(one) if isinstance(node, ast.Name)}
        added = (node for one in self._dropped for node in ast.walk(one) if isinstance(node, ast.Name))
        for_added_checks = bound <= {node.id for node in added if isinstance(node.ctx, ast.Load)} - still_read
        return bool(old.statements) and text_of(pruned) == text_of(old.statements) and for_added_checks

    def _block(self, old: Sequence[ast.stmt], new: list[ast.stmt], *, may_add: bool) -> list[ast.stmt]:
        kept: list[ast.stmt] = []
        for index, statement in enumerate(new):
            match = old[len(kept)] if len(kept) < len(old) else None
            spare = len(new) - index > len(old) - len(kept)
            replaces_one = isinstance(statement, Function) and statement.name in self._defined_twice
            is_allowed = (may_add or _is_invariant(statement)) and not replaces_one
            is_added = is_allowed and spare and self._is_addition(statement) and not _comes_first(match, new[index:])
            if is_added and not _may_exhaust(statement, kept, old[len(kept) :]):
                self._dropped.append(statement)
            else:
                kept.append(statement)
                if type(match) is type(statement) and match is not None:
                    self._inside(match, statement, may_add=may_add)
        return kept

    def _inside(self, old: ast.stmt, new: ast.stmt, *, may_add: bool) -> None:
        if isinstance(old, Function | ast.ClassDef) and isinstance(new, Function | ast.ClassDef):
            new.decorator_list = self._decorators(old.decorator_list, new.decorator_list)
            may_add = isinstance(new, Function) and new.name not in self._caught
        elif isinstance(old, ast.Expr | ast.Assign) and isinstance(new, ast.Expr | ast.Assign):
            _with_old_effort(old.value, new.value)
            if isinstance(new, ast.Assign) and ast.unparse(new.targets[0]) in self._lists_of_cases:
                _without_new_cases(old.value, new.value)
        if not _catches(new):
            for field in ("body", "orelse", "finalbody"):
                if isinstance(block := getattr(new, field, None), list):
                    setattr(new, field, self._block(getattr(old, field), block, may_add=may_add))

    def _decorators(self, old: list[ast.expr], new: list[ast.expr]) -> list[ast.expr]:
        before, kept = set(map(_arguments_of, old)), list[ast.expr]()
        for decorator in new:
            match, name = old[len(kept)] if len(kept) < len(old) else None, called_name(decorator)
            if name == "example" and _arguments_of(decorator) not in before and not _names_in([decorator]) & _LETS_OFF:
                continue
            if name == "settings" and "settings" not in map(called_name, old):
                _with_old_effort(ast.Call(decorator, [], []), decorator)
                if _arguments_of(decorator) == "settings":
                    continue
            if match is not None:
                _with_old_effort(match, decorator)
            if isinstance(match, ast.Call) and isinstance(decorator, ast.Call) and _is_parametrize(decorator):
                for cases in list(zip(match.args, decorator.args, strict=False))[1:2]:
                    _without_new_cases(*cases)
            kept.append(decorator)
        return kept

    def _is_addition(self, statement: ast.stmt) -> bool:
        names = _names_in([statement])
        leaves = any(isinstance(one, ast.NamedExpr | ast.Yield | ast.YieldFrom) for one in ast.walk(statement))
        return not (leaves or names & self._unsafe or names & _CHANGES_STATE) and _only_checks(statement)


def _only_checks(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert():
            return True
        case ast.Expr(ast.Call() as call):
            return bool(_CHECKS.fullmatch(called_name(call)))
        case ast.Assign(targets):
            parts = (node for target in targets for node in ast.walk(target))
            return not any(isinstance(node, ast.Attribute | ast.Subscript) for node in parts)
        case ast.With([ast.withitem(manager)], body) if called_name(manager) in ("raises", "warns", "assertRaises"):
            return all(isinstance(one, ast.Expr) for one in body)
        case ast.If(body=body, orelse=orelse) | ast.For(body=body, orelse=orelse):
            return all(map(_only_checks, [*body, *orelse]))
    return _is_invariant(statement) and all(map(_only_checks, getattr(statement, "body", ())))


def _is_invariant(statement: ast.stmt) -> bool:
    return list(map(called_name, getattr(statement, "decorator_list", ()))) == ["invariant"]


def _catches(node: ast.AST) -> bool:
    """Inside, a new failure would end the block before the old assertions, and count as a pass."""
    managers = _names_in(node.items) if isinstance(node, ast.With | ast.AsyncWith) else set()
    return isinstance(node, ast.Try | ast.TryStar) or any(
        re.match("raises|suppress|assertRaises", one) for one in managers
    )


def _changes_others(function: Function) -> bool:
    """Anything but its own locals."""
    nodes = list(ast.walk(function))
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    changed = [
        node.value if isinstance(node, ast.Attribute | ast.Subscript) else node
        for node in nodes
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        if called_name(node) in _CHANGES_STATE or not (isinstance(node, ast.Name) or isinstance(node.ctx, ast.Load))
    ]
    return any(getattr(one, "id", None) not in own for one in changed) or any(
        isinstance(one, ast.Global) for one in nodes
    )


def _may_exhaust(added: ast.stmt, before: Sequence[ast.stmt], after: Sequence[ast.stmt]) -> bool:
    """A result may be an iterator, and an old loop over a spent one checks nothing."""
    results = _names_in(target for one in before if isinstance(one, ast.Assign) for target in one.targets)

    def looped_over(statements: Sequence[ast.stmt], consumers: tuple[str, ...]) -> set[str]:
        nodes = [node for one in statements for node in ast.walk(one)]
        calls = (node for node in nodes if isinstance(node, ast.Call) and called_name(node) in consumers)
        return _names_in([*calls, *(node.iter for node in nodes if isinstance(node, ast.For | ast.comprehension))])

    spent = looped_over([added], ("list", "tuple", "set", "dict", "sorted", "sum", "min", "max", "all", "any", "join"))
    searches = (node for node in ast.walk(added) if isinstance(node, ast.Compare))
    spent |= _names_in(one.comparators[0] for one in searches if isinstance(one.ops[0], ast.In | ast.NotIn))
    return bool(results & spent & looped_over(after, ("all", "any")))


def _comes_first(old: ast.stmt | None, new: Sequence[ast.stmt]) -> bool:
    """Whether the first of these is the old statement's counterpart. Its locals may have other names."""
    if old is None:
        return False
    for form in (_heading, lambda one: re.sub(r"\b\w+\b(?![(.])", "_", _heading(one))):
        if form(old) in (forms := list(map(form, new))):
            return forms[0] == form(old)
    return True


def _heading(statement: ast.stmt) -> str:
    return ast.unparse(statement).partition("\n")[0]


def _is_parametrize(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and called_name(node) == "parametrize"


def _arguments_of(decorator: ast.expr) -> str:
    """Its name and values, whatever the parameters are called."""
    values = [*getattr(decorator, "args", ()), *(one.value for one in getattr(decorator, "keywords", ()))]
    return " ".join([called_name(decorator), *map(ast.unparse, values)])


def _without_new_cases(old: ast.expr, new: ast.expr) -> None:
    match old, new:
        case (ast.List(before) | ast.Tuple(before), ast.List(after) | ast.Tuple(after)):
            if set(map(ast.unparse, before)) <= set(map(ast.unparse, after)):
                after[:] = before


def _with_old_effort(old: ast.expr, new: ast.expr) -> None:
    """Where the new call of `settings` or `register_profile` asks for no less."""
    if isinstance(old, ast.Call) and isinstance(new, ast.Call) and called_name(new) in ("settings", "register_profile"):
        before, after = ({one.arg: one for one in call.keywords} for call in (old, new))
        for name, default in _DEFAULT_EFFORT.items():
            was = getattr(before[name].value, "value", None) if name in before else default
            now = getattr(after[name].value, "value", None) if name in after else None
            if isinstance(was, int) and isinstance(now, int) and now >= was:
                after[name] = before.get(name)  # type: ignore[assignment]
        new.keywords = list(filter(None, after.values()))
