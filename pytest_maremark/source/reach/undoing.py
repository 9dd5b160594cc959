"""Makes the patch's version of a module with one edit taken back, and all its other edits kept.

The edit's new units are replaced by its old ones in the patch's syntax. If the old code uses something that the patch
has removed from the module, that comes back too, or the result could not run.

A *unit* (`units.py`) is a function, a class's heading, one imported name, or another statement of a module or a class.

An *edit* (`changes.py`) holds the parent's and the patch's units of one name, where those differ.
"""

import ast
import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_maremark.session.codes import syntax_of

from .changes import Edit
from .units import BLOCK_FIELDS, Unit, name_bound_by

_NO_COLUMN = -1
"""An old statement gets this column, so that it is not taken for the patch's statement at the same position."""


class _Restored(NamedTuple):
    """A unit that the patch removed, with the statement that brings it back."""

    unit: Unit
    statement: ast.stmt


class _Place(NamedTuple):
    """A statement of a module, with the block that holds it."""

    block: list[ast.stmt]
    statement: ast.stmt


def source_without_edit(edit: Edit, others: Sequence[Edit], old_source: bytes, new_source: bytes) -> str:
    """Returns the source of the patch's module with this edit taken back. `others` are all the edits of the patch."""
    old_module = syntax_of(old_source)
    module = syntax_of(new_source)
    to_restore = _removed_units_to_restore(edit, others, old_module)
    insert_at = _top_level_index_of(edit, module)
    _replace_new_units(edit, module)

    for unit, statement in sorted(to_restore, key=lambda restored: restored.unit.lines[0]):
        if unit.owner:
            _append_to_classes(module, unit.owner.binds[0], statement)
        elif unit.kind == "statement" and edit.is_function:
            # The statement may use what is defined further down, and the function only needs it when it is called.
            module.body.append(statement)
        else:
            module.body.insert(insert_at, statement)
            insert_at += 1
    return ast.unparse(ast.fix_missing_locations(module))


def _removed_units_to_restore(edit: Edit, others: Sequence[Edit], old_module: ast.Module) -> list[_Restored]:
    """Returns what this edit removed, and what other edits removed that its old code needs, however indirectly."""
    to_restore = []
    if not edit.new:
        to_restore = [_Restored(unit, _whole_statement(unit, old_module)) for unit in edit.old]

    still_removed = []
    for other in others:
        if other is not edit and other.path == edit.path and not other.new:
            still_removed.extend(other.old)

    old_code = [unit.node for unit in edit.old]
    for code in old_code:  # The list grows as the loop goes.
        used_names = _names_in(code)
        needed = [unit for unit in still_removed if not used_names.isdisjoint(unit.binds)]
        for unit in needed:
            still_removed.remove(unit)
            statement = _whole_statement(unit, old_module)
            to_restore.append(_Restored(unit, statement))
            old_code.append(statement)
    return to_restore


def _names_in(statement: ast.stmt) -> set[str]:
    """Returns the names of the statement's variables and attributes."""
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Attribute):
            names.add(node.attr)
    return names


def _whole_statement(unit: Unit, module: ast.Module) -> ast.stmt:
    """Returns the unit's syntax. For a class, whose unit is only the heading, it has the members too."""
    if unit.kind == "class":
        return next(_places_of(unit, module)).statement
    return unit.node


def _top_level_index_of(edit: Edit, module: ast.Module) -> int:
    """Returns the index of the top-level statement that holds the edit's first new unit, or else the module's end."""
    if not edit.new:
        return len(module.body)
    first_line = edit.new[0].lines[0]
    return next(index for index, statement in enumerate(module.body) if (statement.end_lineno or 0) >= first_line)


def _replace_new_units(edit: Edit, module: ast.Module) -> None:
    """Replaces the units one for one if both sides have as many. Otherwise the first new one gets all the old."""
    are_paired = len(edit.old) == len(edit.new)
    for number, new_unit in enumerate(edit.new):
        if are_paired:
            old_units = [edit.old[number]]
        elif number == 0:
            old_units = edit.old
        else:
            old_units = []
        _replace_unit(new_unit, old_units, module)


def _replace_unit(new_unit: Unit, old_units: Sequence[Unit], module: ast.Module) -> None:
    place = next(_places_of(new_unit, module), None)
    if place is None:  # `import a.b, a.c` is two units of one name, and the first has taken both back.
        return
    block, statement = place
    replacements = []
    for old_unit in old_units:
        replacement = copy.deepcopy(old_unit.node)
        replacement.col_offset = _NO_COLUMN
        if isinstance(replacement, ast.ClassDef):
            # Only the heading is taken back, since each member has an edit of its own.
            replacement.body = statement.body if isinstance(statement, ast.ClassDef) else [ast.Pass()]
        replacements.append(replacement)

    if isinstance(statement, ast.Import | ast.ImportFrom):
        # The other names of the same statement are units of their own, and stay.
        statement.names = [alias for alias in statement.names if name_bound_by(alias) not in new_unit.binds]
        if statement.names:
            replacements.append(statement)

    if not replacements:  # The block may have no other statement.
        replacements.append(ast.copy_location(ast.Pass(), statement))
    index = block.index(statement)
    block[index : index + 1] = replacements


def _append_to_classes(module: ast.Module, class_name: str, member: ast.stmt) -> None:
    for node in ast.walk(module):
        if isinstance(node, ast.ClassDef) and node.name == class_name:
            node.body.append(member)


def _places_of(unit: Unit, module: ast.Module) -> Iterator[_Place]:
    """Yields where the unit stands in a fresh parse of its module. It is known by its type and its position."""
    wanted = (type(unit.node), unit.node.lineno, unit.node.col_offset)
    for node in ast.walk(module):
        for field in BLOCK_FIELDS:
            block = getattr(node, field, None)
            if not isinstance(block, list):
                continue
            for statement in block:
                if (type(statement), statement.lineno, statement.col_offset) == wanted:
                    yield _Place(block, statement)
