"""What differs between two trees. Comments and layout do not."""

import ast
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..record.decision import TICKET_FOLDER
from ..trees.checkouts import Checkout
from ..trees.dependencies import Bump
from .names import Names
from .units import Function, Unit, units_of

Aspect = Literal["header", "body", "annotations", "docs"]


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
    def is_function(self) -> bool:
        return any(unit.kind == "function" for unit in self.new)


def is_only_the_body(edit: Edit) -> bool:
    """Whether nothing about a function has changed that code could see without calling it."""

    def outside(unit: Unit) -> object:
        if not isinstance(unit.node, Function):
            return unit
        yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(unit.node))
        return type(unit.node), ast.dump(unit.node.args), yields

    return edit.aspects == {"body"} and list(map(outside, edit.old)) == list(map(outside, edit.new))


def edits_between(parent: Checkout, patch: Checkout, names: Names) -> Iterator[Edit]:
    """A module comes as a file too, for a check that reads its text."""
    for path in parent.differing(patch):
        if TICKET_FOLDER in path.split("/"):
            continue
        yield Edit(path, path)
        if path.endswith(".py"):
            old = units_of(path, (parent.folder / path).read_bytes()) if (parent.folder / path).is_file() else []
            yield from edits_of_module(old or [], names.units(path))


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
        if moved.intersection(edit.new):
            edit.aspects.add("header")
        if edit.aspects:
            yield edit


def _moved(old: Sequence[Unit], new: Sequence[Unit]) -> set[Unit]:
    """Statements run in their order, so one that changed its place among the others is changed."""

    def runs(unit: Unit) -> bool:
        return unit.has_own_decorator if unit.kind == "function" else unit.kind != "import" and not unit.is_docstring

    before, after = (list(filter(runs, side)) for side in (old, new))
    first, second = ([(one.id, one.texts.header) for one in side] for side in (before, after))
    blocks = difflib.SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
    return set(after).difference(*(after[start : start + size] for _, start, size in blocks))
