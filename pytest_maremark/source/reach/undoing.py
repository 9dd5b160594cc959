"""The patch's module with one edit taken back."""

import ast
import copy
from collections.abc import Iterator, Sequence

from pytest_maremark.session.codes import syntax_of

from .changes import Edit
from .units import Unit


def without(edit: Edit, others: Sequence[Edit], old_source: bytes, new_source: bytes) -> str:
    """What the old text needs, and the patch removed, comes back with it."""
    old, new = syntax_of(old_source), syntax_of(new_source)
    restored = [(unit, _whole(unit, old)) for unit in edit.old if not edit.new]
    removed = [unit for one in others if one.path == edit.path and not one.new and one is not edit for unit in one.old]
    for node in (texts := [unit.node for unit in edit.old]):
        names = {getattr(one, "id", None) or getattr(one, "attr", None) for one in ast.walk(node)}
        for unit in [unit for unit in removed if names.intersection(unit.binds)]:
            removed.remove(unit)
            restored.append((unit, _whole(unit, old)))
            texts.append(restored[-1][1])

    place = len(new.body)
    if edit.new:
        place = next(index for index, one in enumerate(new.body) if (one.end_lineno or 0) >= edit.new[0].lines[0])
    paired = len(edit.old) == len(edit.new)
    for number, unit in enumerate(edit.new):
        _replace(new, unit, edit.old[number : number + 1] if paired else [] if number else edit.old)
    for unit, node in sorted(restored, key=lambda pair: pair[0].lines[0]):
        if unit.owner:
            for home in ast.walk(new):
                if isinstance(home, ast.ClassDef) and home.name == unit.owner.binds[0]:
                    home.body.append(node)
        elif unit.kind == "statement" and edit.is_function:  # it may use what is defined further down
            new.body.append(node)
        else:
            new.body.insert(place, node)
            place += 1
    return ast.unparse(ast.fix_missing_locations(new))


def _places(module: ast.Module, unit: Unit) -> Iterator[tuple[list[ast.stmt], ast.stmt]]:
    wanted = type(unit.node), unit.node.lineno, unit.node.col_offset
    for holder in ast.walk(module):
        for block in (getattr(holder, field, None) for field in ("body", "orelse", "finalbody")):
            if isinstance(block, list):
                for node in block:
                    if (type(node), node.lineno, node.col_offset) == wanted:
                        yield block, node


def _whole(unit: Unit, module: ast.Module) -> ast.stmt:
    """A class with its members."""
    return next(_places(module, unit))[1] if unit.kind == "class" else unit.node


def _replace(module: ast.Module, unit: Unit, old: Sequence[Unit]) -> None:
    block, node = next(_places(module, unit))
    nodes = [copy.deepcopy(one.node) for one in old]
    for one in nodes:
        one.col_offset = -1  # so that it is not taken for a statement of the patch
        if isinstance(one, ast.ClassDef):
            one.body = node.body if isinstance(node, ast.ClassDef) else [ast.Pass()]
    if isinstance(node, ast.Import | ast.ImportFrom):
        node.names = [one for one in node.names if (one.asname or one.name.partition(".")[0]) not in unit.binds]
        nodes += [node] if node.names else []
    index = block.index(node)
    block[index : index + 1] = nodes or [ast.copy_location(ast.Pass(), node)]
