"""Decides whether a new version of a spec only asks for more: an assertion, an example, a case, or more examples.

Such an edit needs no review. To recognise one, each changed part is *pruned*: its old and new statements are walked
side by side, and what looks like a harmless addition is taken out of a copy of the new ones. The rest must then be the
old version exactly. Whatever is in doubt stays in, and so counts as a change.

`additions.py` says which statements are harmless to add, and `decorators.py` prunes examples, cases and settings.

A *part* (`parts.py`) is one thing that a check depends on, such as a function, an import or a data file. A part of the
kind `library` is a checking helper in the code under test.
"""

import ast
import copy
import re
from collections.abc import Sequence

from .additions import Hazards, catches_failures, is_invariant, may_exhaust_an_iterator
from .decorators import pruned_decorators, restore_old_cases, restore_old_effort
from .parts import Part, Parts, text_of
from .syntax import Definition, Function, names_in, walk_all

_VARIABLE = re.compile(r"\b\w+\b(?![(.])")
"""Matches a word that is not called and has no attribute read from it, as most uses of a local are."""


def only_strengthens(old: Parts, new: Parts, *, gained_cases: bool) -> bool:
    """Says whether the new parts of a property check all that the old ones did, and differ only by checking more.

    `gained_cases` says whether pytest collects more cases of the test than before, which explains a new data file.
    """
    if old.keys() - new.keys():
        return False
    names_in_use: set[str] = set()
    for part in old.values():
        names_in_use |= names_in(part.statements)
    for label in new.keys() - old.keys():
        if not _is_harmless_new_part(new[label], names_in_use, gained_cases=gained_cases):
            return False

    hazards = Hazards(new)
    for label, old_part in old.items():
        new_part = new[label]
        if old_part.text != new_part.text and not _only_adds_checks(old_part, new_part, hazards):
            return False
    return True


def _is_harmless_new_part(part: Part, names_in_use: set[str], *, gained_cases: bool) -> bool:
    if part.kind in ("definition", "import"):
        hides_what_the_name_stood_for = part.name in names_in_use
        is_a_fixture = "fixture" in names_in(part.statements)
        return not (hides_what_the_name_stood_for or is_a_fixture)
    if part.kind == "data":
        return gained_cases
    return part.kind == "library"


def _only_adds_checks(old: Part, new: Part, hazards: Hazards) -> bool:
    """Says whether taking the harmless additions out of the new version of a part leaves the old version."""
    if not old.statements:  # Data files and imports have nothing to prune.
        return False
    pruner = _Pruner(hazards)
    # A library part may be a list of loose assertions. In the spec, checks may only be added inside functions.
    may_add_checks = old.kind == "library" and old.name not in hazards.caught_names
    pruned = pruner.prune_block(old.statements, copy.deepcopy(list(new.statements)), may_add_checks=may_add_checks)
    if text_of(pruned) != text_of(old.statements):
        return False
    return _keep_their_variables_to_themselves(pruner.additions, pruned)


def _keep_their_variables_to_themselves(additions: list[ast.stmt], rest: list[ast.stmt]) -> bool:
    """Says whether each variable that the additions assign is read by them, and is unknown to the other statements.

    Otherwise an added assignment could change what an old assertion sees, or be there for the effect of its call.
    """
    variables = [node for node in walk_all(additions) if isinstance(node, ast.Name)]
    assigned = {variable.id for variable in variables if isinstance(variable.ctx, ast.Store)}
    read = {variable.id for variable in variables if isinstance(variable.ctx, ast.Load)}
    used_by_the_rest = {node.id for node in walk_all(rest) if isinstance(node, ast.Name)}
    return assigned <= read and assigned.isdisjoint(used_by_the_rest)


class _Pruner:
    """Takes the harmless additions out of the new statements of one part. It changes those statements in place."""

    def __init__(self, hazards: Hazards) -> None:
        self._hazards = hazards
        self.additions: list[ast.stmt] = []
        """The statements that have been taken out."""

    def prune_block(self, old: Sequence[ast.stmt], new: list[ast.stmt], *, may_add_checks: bool) -> list[ast.stmt]:
        """Returns the statements of `new` that are no additions. Each is pruned against the next one of `old`."""
        kept: list[ast.stmt] = []
        for index, statement in enumerate(new):
            old_left = old[len(kept) :]
            may_be_added = may_add_checks or is_invariant(statement)
            if may_be_added and self._starts_with_an_addition(new[index:], old_left, kept):
                self.additions.append(statement)
                continue
            kept.append(statement)
            if old_left and type(old_left[0]) is type(statement):
                self._prune_inside(old_left[0], statement, may_add_checks=may_add_checks)
        return kept

    def _starts_with_an_addition(
        self, new_left: list[ast.stmt], old_left: Sequence[ast.stmt], kept: list[ast.stmt]
    ) -> bool:
        """Says whether the first of the remaining new statements was added, and is harmless at that place."""
        statement = new_left[0]
        has_statements_to_spare = len(new_left) > len(old_left)
        if not has_statements_to_spare or not self._hazards.is_harmless_check(statement):
            return False
        if old_left and _starts_with_counterpart(new_left, old_left[0]):
            return False
        return not may_exhaust_an_iterator(statement, before=kept, after=old_left)

    def _prune_inside(self, old: ast.stmt, new: ast.stmt, *, may_add_checks: bool) -> None:
        """Prunes the decorators, the arguments and the blocks of `new`, whose counterpart `old` is of the same type."""
        if isinstance(old, Definition) and isinstance(new, Definition):
            new.decorator_list = pruned_decorators(old.decorator_list, new.decorator_list)
            may_add_checks = isinstance(new, Function) and new.name not in self._hazards.caught_names
        elif isinstance(old, ast.Expr | ast.Assign) and isinstance(new, ast.Expr | ast.Assign):
            restore_old_effort(old.value, new.value)
            if isinstance(new, ast.Assign) and ast.unparse(new.targets[0]) in self._hazards.lists_of_cases:
                restore_old_cases(old.value, new.value)

        if catches_failures(new):
            return
        for field in ("body", "orelse", "finalbody"):
            new_block = getattr(new, field, None)
            if isinstance(new_block, list):
                old_block = getattr(old, field)
                setattr(new, field, self.prune_block(old_block, new_block, may_add_checks=may_add_checks))


def _starts_with_counterpart(new: Sequence[ast.stmt], old: ast.stmt) -> bool:
    """Says whether the first of the new statements is the one that stands for the old statement.

    Statements are matched by their first lines. If none matches as written, locals may have been renamed, so they are
    matched again without those. If still none matches, the first is taken for the counterpart, and is not pruned.
    """
    for form_of in (_first_line, _first_line_without_variables):
        old_form = form_of(old)
        new_forms = [form_of(statement) for statement in new]
        if old_form in new_forms:
            return new_forms[0] == old_form
    return True


def _first_line(statement: ast.stmt) -> str:
    return ast.unparse(statement).partition("\n")[0]


def _first_line_without_variables(statement: ast.stmt) -> str:
    return _VARIABLE.sub("_", _first_line(statement))
