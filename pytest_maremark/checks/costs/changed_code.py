"""What the search of costs aims at: the changes to the code that the tests can meet."""

import ast
import difflib
import re
from collections.abc import Iterator, Sequence

from ...comparison.comparison import Comparison
from ...comparison.trees import Trees
from ...costs.search import ChangedCode, Target
from ...reach.changes import Edit, is_only_the_body
from ...reach.units import Unit
from ...record import events
from ...record.events import Cause
from ...record.text import digest
from ...trees.roles import is_native_product, is_native_source

_CACHE = re.compile(r"cache|memo(i[sz]|$)", re.IGNORECASE)
_MOST_USERS = 40
"""Of the changed statements. A name that more functions have says little."""


def changed_code(comparison: Comparison) -> ChangedCode:
    trees, changed = comparison.trees, ChangedCode()
    listed = {
        one.id: one for line in comparison.patch.recording.record.lines.all(events.Changes) for one in line.changes
    }
    met = {name for reach in comparison.first.reaches.values() for name in reach.ran}
    met |= {name for name, change in listed.items() if change.for_every_test}
    edits = [edit for edit in comparison.first.edits if edit.id in listed and not listed[edit.id].in_spec]
    edits = [edit for edit in edits if edit.is_file or edit.changes_code]
    is_unseen = not comparison.tests.sessions.is_watched or trees.builds_differ
    for edit in edits:
        if edit.is_function:
            changed.targets[edit.id] = _target(trees, edit)
            changed.bears_on_imports |= not is_only_the_body(edit) or listed[edit.id].for_every_test
        elif edit.id in met or (is_unseen and (is_native_source(edit.path) or is_native_product(edit.path))):
            changed.others.append(_as_a_cause(edit))
            changed.has_a_dependency |= edit.dependency is not None
            changed.bears_on_imports = True
        for unit in (unit for unit in edit.new if unit.kind != "function"):
            changed.statements |= {
                (edit.path, line): edit.id for line in unit.lines[: 1 if unit.kind == "class" else None]
            }
    if not (changed.others or met.intersection(changed.targets) or comparison.tests.started_processes):
        return ChangedCode()
    for unit, edit in _users_of(comparison, [edit for edit in edits if edit.id in met and not edit.is_function]):
        naming = (node.lineno for node in ast.walk(unit.node) if isinstance(node, ast.expr) and _names(node, edit))
        target = Target(_as_a_cause(edit), (frozenset(), frozenset(naming)), words=frozenset(unit.words))
        changed.targets.setdefault(unit.id, target).literals += _literals([unit, *edit.old, *edit.new])
    _summarise(changed, edits, trees)
    return changed


def _summarise(changed: ChangedCode, edits: list[Edit], trees: Trees) -> None:
    """Notes the strings that came or went, and the digest to which a ticket is bound."""
    # A file that no test meets, such as a changelog, bears on no cost, and so does not void a ticket.
    others = {cause.function for cause in changed.others}
    edits = [edit for edit in edits if not edit.is_file or edit.id in others or edit.path.endswith(".py")]
    files = [
        (edit.id, [tree.entries.get(edit.path) for tree in (trees.parent, trees.patch)])
        for edit in edits
        if edit.is_file
    ]
    units = [(edit.id, [[unit.texts[:2] for unit in side] for side in (edit.old, edit.new)]) for edit in edits]
    old, new = (_literals([unit for edit in edits for unit in getattr(edit, side)]) for side in ("old", "new"))
    changed.literals = sorted(set(new) - set(old)) + sorted(set(old) - set(new))
    changed.digest = digest(ascii([files, units]))


def _as_a_cause(edit: Edit) -> Cause:
    return Cause(function=edit.id, line=edit.new[0].node.lineno if edit.new else None)


def _target(trees: Trees, edit: Edit) -> Target:
    sources = [
        (tree.folder / edit.path).read_bytes().splitlines() if side else []
        for tree, side in ((trees.parent, edit.old), (trees.patch, edit.new))
    ]
    numbers = [[line for unit in side for line in unit.lines] for side in (edit.old, edit.new)]
    old, new = ([source[line - 1].strip() for line in own] for source, own in zip(sources, numbers, strict=True))
    lines: tuple[set[int], set[int]] = set(), set()
    for kind, *ends in difflib.SequenceMatcher(None, old, new).get_opcodes():
        for side in (0, 1) if kind != "equal" else ():
            start, end = ends[2 * side : 2 * side + 2]
            lines[side].update(numbers[side][start : max(end, start + 1)])  # for a gap, the line after it
    had, has = (any(_CACHE.search(word) for unit in side for word in unit.words) for side in (edit.old, edit.new))
    was_a_function = any(unit.kind == "function" for unit in edit.old)
    sides = frozenset(lines[0]) if was_a_function else None, frozenset(lines[1])
    words = frozenset(word for unit in edit.new for word in unit.words)
    literals = _literals([*edit.old, *edit.new])
    return Target(_as_a_cause(edit), sides, literals, lost_its_cache=had and not has, words=words)


def _literals(units: Sequence[Unit]) -> list[str]:
    nodes = [node for unit in units for node in ast.walk(unit.node)]
    prose = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    prose |= {id(inner) for node in nodes if isinstance(node, ast.Raise) for inner in ast.walk(node)}
    values = (node.value for node in nodes if isinstance(node, ast.Constant) and id(node) not in prose)
    texts = (value.decode("latin-1") if isinstance(value, bytes) else value for value in values)
    return list(dict.fromkeys(text for text in texts if isinstance(text, str) and text))


def _bound_by(edit: Edit) -> set[str]:
    return {name for unit in (*edit.old, *edit.new) for name in unit.binds if not name.startswith("__")}


def _names(node: ast.AST, edit: Edit) -> bool:
    name = node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None
    return name is not None and name in _bound_by(edit)


def _users_of(comparison: Comparison, edits: list[Edit]) -> Iterator[tuple[Unit, Edit]]:
    """Yields the unchanged functions that name what a changed statement binds, also by way of other statements."""
    index, found = comparison.trees.index, 0
    for edit in edits:
        is_private = any(unit.kind == "import" for unit in (*edit.old, *edit.new))
        names = _bound_by(edit)
        for unit in index.units(edit.path) if not is_private else ():
            names |= set(unit.binds) if unit.kind == "statement" and not names.isdisjoint(unit.words) else set()
        owners = {unit.owner.name for unit in (*edit.old, *edit.new) if unit.owner}
        for path in [edit.path, *(() if is_private else comparison.trees.layout.code)] if names else ():
            units = index.units(path) if any(name.encode() in index.source(path) for name in names) else []
            # Another class may have an attribute of the same name, as each rule of a parser has its pattern.
            with_their_own = {
                unit.owner for unit in units if unit.owner and unit.owner.name not in owners and names & {*unit.binds}
            }
            for unit in units:
                is_a_user = unit.kind == "function" and not names.isdisjoint(unit.words)
                if is_a_user and not (owners and unit.owner in with_their_own) and (found := found + 1) <= _MOST_USERS:
                    yield unit, edit
