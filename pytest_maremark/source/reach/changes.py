"""What differs between two trees. Comments and layout do not."""

import ast
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pytest_maremark.record.decision import TICKET_FOLDER
from pytest_maremark.session.job import Changes
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.dependencies import Bump

from .index import Index
from .units import Function, Unit, units_of

Aspect = Literal["header", "body", "annotations", "docs", "place"]
_BLOCKS = ("body", "orelse", "finalbody")


@dataclass
class Edit:
    """Of a file, or of the units of one name in it."""

    id: str
    path: str
    old: list[Unit] = field(default_factory=list)
    new: list[Unit] = field(default_factory=list)
    aspects: set[Aspect] = field(default_factory=set)
    dependency: Bump | None = None

    @property
    def is_file(self) -> bool:
        return not (self.old or self.new)

    @property
    def changes_code(self) -> bool:
        """It changes what a unit does, and not only its text or its place."""
        return not self.aspects.isdisjoint({"header", "body"})

    @property
    def is_function(self) -> bool:
        return any(unit.kind == "function" for unit in self.new)


def keeps_its_outside(edit: Edit) -> bool:
    """Whether defining it does the same on both trees, apart from any docstring or annotation."""

    def outside(unit: Unit) -> object:
        if not isinstance(unit.node, Function):
            return unit
        yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(unit.node))
        arguments = [getattr(node, "arg", None) for node in ast.iter_child_nodes(unit.node.args)]
        kinds = [len(unit.node.args.posonlyargs), len(unit.node.args.kwonlyargs), bool(unit.node.args.vararg)]
        return type(unit.node), arguments, kinds, yields

    if all(unit.is_docstring and not unit.owner for unit in (*edit.old, *edit.new)):
        return True
    return edit.aspects.isdisjoint({"header", "place"}) and list(map(outside, edit.old)) == list(map(outside, edit.new))


def is_only_the_body(edit: Edit) -> bool:
    """Whether nothing about a function has changed that code could see without calling it."""
    return edit.aspects == {"body"} and keeps_its_outside(edit)


def edits_between(parent: Checkout, patch: Checkout, index: Index) -> Iterator[Edit]:
    """A module comes as a file too, for a check that reads its text."""
    for path in parent.differing(patch):
        if TICKET_FOLDER in path.split("/"):
            continue
        yield Edit(path, path)
        if path.endswith(".py"):
            old = units_of(path, (parent.folder / path).read_bytes()) if (parent.folder / path).is_file() else []
            yield from edits_of_module(old or [], index.units(path))


def to_be_watched(edits: Sequence[Edit], parent: Checkout, patch: Checkout, layout: Layout) -> Changes:
    """An edited test is known by its name, so the functions of test modules are left out."""
    files = [edit.path for edit in edits if edit.is_file]
    functions: dict[str, dict[int, str]] = {path: {} for path in files if path.endswith(".py")}
    for edit in edits:
        if edit.is_function and edit.changes_code and not layout.is_test_module(edit.path):
            functions[edit.path] |= {unit.lines[0]: edit.id for unit in edit.new if unit.kind == "function"}
    one_sided = {}
    for path in files:
        for tree in (tree for tree in (parent, patch) if path not in tree.entries):
            ways = (way.as_posix() for way in (*reversed(Path(path).parents), Path(path)))
            one_sided[path] = next((way for way in ways if not (tree.folder / way).exists()), path)
    return Changes(functions=functions, files=files, added_or_removed=one_sided)


def changed_lines(edit: Edit, parent: Checkout, patch: Checkout) -> tuple[set[int], set[int]]:
    """Returns those of a function on each tree. For lines that only the other tree has, it is the line after them."""
    numbers = [[line for unit in side for line in unit.lines] for side in (edit.old, edit.new)]
    texts = []
    for tree, own in zip((parent, patch), numbers, strict=True):
        source = (tree.folder / edit.path).read_bytes().splitlines() if own else []
        texts.append([source[line - 1].strip() for line in own])
    lines: tuple[set[int], set[int]] = set(), set()
    matcher = difflib.SequenceMatcher(None, texts[0], texts[1])
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            lines[0].update(numbers[0][old_start : max(old_end, old_start + 1)])
            lines[1].update(numbers[1][new_start : max(new_end, new_start + 1)])
    return lines


def changed_statements(edit: Edit, parent: Checkout, patch: Checkout) -> set[int]:
    """Returns the line of the first changed statement in each block of the patch's function.

    A function inside it counts as one statement, since its code may outlive any watching.
    """
    lines, found = changed_lines(edit, parent, patch)[1], set[int]()
    blocks = [unit.node.body for unit in edit.new if isinstance(unit.node, Function)]
    for block in blocks:
        changed = [statement for statement in block if _does_something(statement) and lines & _head_of(statement)]
        found.update(statement.lineno for statement in changed[:1])
        for statement in (one for one in block if not isinstance(one, Function | ast.ClassDef)):
            holders = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
            blocks += filter(None, (getattr(one, part, None) for one in holders for part in _BLOCKS))
    return found


def _does_something(statement: ast.stmt) -> bool:
    is_a_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return not (is_a_docstring or isinstance(statement, ast.Global | ast.Nonlocal | ast.Pass))


def _head_of(statement: ast.stmt) -> set[int]:
    """Returns its lines, without those of its blocks."""
    last = statement.end_lineno or statement.lineno
    if not isinstance(statement, Function | ast.ClassDef) and (body := getattr(statement, "body", None)):
        last = max(statement.lineno, body[0].lineno - 1)
    return set(range(statement.lineno, last + 1))


def edits_of_module(old: Sequence[Unit], new: Sequence[Unit]) -> Iterator[Edit]:
    edits: dict[str, Edit] = {}
    for units, side in ((old, "old"), (new, "new")):
        for unit in units:
            name = unit.id if not unit.is_docstring else f"{unit.owner.id if unit.owner else unit.path + '::'}.__doc__"
            getattr(edits.setdefault(name, Edit(name.replace("::.", "::"), unit.path)), side).append(unit)
    moved = _moved(old, new)
    for edit in edits.values():
        aspects: tuple[Aspect, ...] = ("header", "body", "annotations", "docs")
        for aspect in aspects:
            before, after = (
                [text for one in side if (text := getattr(one.texts, aspect))] for side in (edit.old, edit.new)
            )
            if before != after:
                edit.aspects.add(aspect)
        for unit in moved.intersection(edit.new):
            does_work = unit.has_own_decorator or unit.kind in ("statement", "class")
            edit.aspects.add("header" if does_work else "place")
        if edit.aspects:
            yield edit


def _moved(old: Sequence[Unit], new: Sequence[Unit]) -> set[Unit]:
    """Returns the units that both trees have, and whose place among the others has changed."""
    shared = {unit.id for unit in old} & {unit.id for unit in new}
    before, after = ([unit for unit in side if unit.id in shared and not unit.is_docstring] for side in (old, new))
    first, second = ([unit.id for unit in side] for side in (before, after))
    blocks = difflib.SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
    return set(after).difference(*(after[start : start + size] for _, start, size in blocks))
