"""Finds what differs between two trees, as a list of edits. Comments and layout make no difference.

Each file that differs is an edit. In a module, so is each name whose units differ, and the edit's *aspects* say how.

A *unit* (`units.py`) is a function, a class's heading, one imported name, or another statement of a module or a class.
"""

import ast
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_maremark.record.decision import TICKET_FOLDER
from pytest_maremark.session.job import Changes
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.dependencies import Bump

from .index import Index
from .units import BLOCK_FIELDS, Function, Unit, is_bare_literal, units_of

Aspect = Literal["header", "body", "annotations", "docs", "place"]
"""A way in which units can differ: in one of their `Texts`, or in their place among the other units."""
_TEXT_ASPECTS: tuple[Aspect, ...] = ("header", "body", "annotations", "docs")


@dataclass
class Edit:
    """A change to a file, to a dependency, or to the units of one name in a module."""

    id: str
    path: str
    """The path of the file in the tree. It is empty for a dependency."""
    old: list[Unit] = field(default_factory=list)
    """The parent's units of this name. There are none if the patch adds it."""
    new: list[Unit] = field(default_factory=list)
    """The patch's units of this name. There are none if the patch removes it."""
    aspects: set[Aspect] = field(default_factory=set)
    dependency: Bump | None = None
    """For a change to a dependency, the distribution and the version that each side needs."""

    @property
    def units(self) -> list[Unit]:
        """The units of both sides."""
        return [*self.old, *self.new]

    @property
    def is_file(self) -> bool:
        """Whether it stands for a whole file or a dependency, and so has no units."""
        return not (self.old or self.new)

    @property
    def changes_code(self) -> bool:
        """Whether it changes what a unit does, and not only its annotations, its docstring or its place."""
        return "header" in self.aspects or "body" in self.aspects

    @property
    def is_function(self) -> bool:
        """Whether the patch has a function of this name."""
        return any(unit.kind == "function" for unit in self.new)


# Finding the edits


def edits_between(parent: Checkout, patch: Checkout, index: Index) -> Iterator[Edit]:
    """Yields the edits from the parent to the patch, whose tree `index` reads.

    A changed module is yielded as a file too, before the edits of its units, since a check may read its text.
    """
    for path in parent.differing(patch):
        if TICKET_FOLDER in path.split("/"):
            continue
        yield Edit(path, path)
        if path.endswith(".py"):
            old_file = parent.folder / path
            old_units = units_of(path, old_file.read_bytes()) if old_file.is_file() else None
            yield from edits_of_module(old_units or [], index.units(path))


def edits_of_module(old: Sequence[Unit], new: Sequence[Unit]) -> Iterator[Edit]:
    """Yields an edit for each name whose units differ between two versions of a module."""
    edits: dict[str, Edit] = {}

    def edit_for(unit: Unit) -> Edit:
        key = _grouping_key(unit)
        if key not in edits:
            # The key of a module's docstring is `path::.__doc__`. Its id goes without that dot.
            edits[key] = Edit(id=key.replace("::.", "::"), path=unit.path)
        return edits[key]

    for unit in old:
        edit_for(unit).old.append(unit)
    for unit in new:
        edit_for(unit).new.append(unit)

    moved_units = _moved_units(old, new)
    for edit in edits.values():
        edit.aspects = _differing_aspects(edit, moved_units)
        if edit.aspects:
            yield edit


def _grouping_key(unit: Unit) -> str:
    """Returns the key under which old and new units are compared. A docstring's must not depend on its text."""
    if not unit.is_docstring:
        return unit.id
    if unit.owner:
        return f"{unit.owner.id}.__doc__"
    return f"{unit.path}::.__doc__"


def _differing_aspects(edit: Edit, moved_units: set[Unit]) -> set[Aspect]:
    aspects: set[Aspect] = set()
    for aspect in _TEXT_ASPECTS:
        if _texts_of(edit.old, aspect) != _texts_of(edit.new, aspect):
            aspects.add(aspect)
    for unit in moved_units.intersection(edit.new):
        # What does work as the module is imported may do something else in another place.
        does_work = unit.has_own_decorator or unit.kind in ("statement", "class")
        aspects.add("header" if does_work else "place")
    return aspects


def _texts_of(units: list[Unit], aspect: Aspect) -> list[str]:
    """Returns this aspect of each unit that has it."""
    texts = [getattr(unit.texts, aspect) for unit in units]
    return [text for text in texts if text]


def _moved_units(old: Sequence[Unit], new: Sequence[Unit]) -> set[Unit]:
    """Returns those new units that both versions have, and whose place among the others has changed."""
    shared_ids = {unit.id for unit in old} & {unit.id for unit in new}
    old_shared = [unit for unit in old if unit.id in shared_ids and not unit.is_docstring]
    new_shared = [unit for unit in new if unit.id in shared_ids and not unit.is_docstring]
    old_order = [unit.id for unit in old_shared]
    new_order = [unit.id for unit in new_shared]

    moved = set(new_shared)
    for match in difflib.SequenceMatcher(None, old_order, new_order, autojunk=False).get_matching_blocks():
        moved.difference_update(new_shared[match.b : match.b + match.size])
    return moved


# What an edit does to a function's outside


class _Signature(NamedTuple):
    """What code can see of a function without calling it, apart from its header, annotations and docstring."""

    is_async: bool
    is_generator: bool
    parameters: list[str | None]
    """The names of the parameters, with None for each default value."""
    positional_only_count: int
    keyword_only_count: int
    has_star_args: bool


def is_only_the_body(edit: Edit) -> bool:
    """Says whether the edit changes nothing about a function that code could see without calling it."""
    return edit.aspects == {"body"} and is_defined_alike(edit)


def is_defined_alike(edit: Edit) -> bool:
    """Says whether defining the edit's units does the same on both trees, apart from docstrings and annotations."""
    is_the_module_docstring = all(unit.is_docstring and not unit.owner for unit in edit.units)
    if is_the_module_docstring:
        return True
    if "header" in edit.aspects or "place" in edit.aspects:
        return False
    if not all(unit.kind == "function" for unit in edit.units):
        return False
    return _signatures_of(edit.old) == _signatures_of(edit.new)


def _signatures_of(units: list[Unit]) -> list[_Signature]:
    return [_signature_of(unit.node) for unit in units if isinstance(unit.node, Function)]


def _signature_of(function: Function) -> _Signature:
    arguments = function.args
    return _Signature(
        is_async=isinstance(function, ast.AsyncFunctionDef),
        is_generator=any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function)),
        parameters=[getattr(node, "arg", None) for node in ast.iter_child_nodes(arguments)],
        positional_only_count=len(arguments.posonlyargs),
        keyword_only_count=len(arguments.kwonlyargs),
        has_star_args=arguments.vararg is not None,
    )


# Where the edits lie, for the processes that watch them


def to_be_watched(edits: Sequence[Edit], parent: Checkout, patch: Checkout, layout: Layout) -> Changes:
    """Returns the edits in the form in which a session watches for them.

    An edited test is known by its name, so the functions of test modules are left out.
    """
    files = [edit.path for edit in edits if edit.is_file]

    functions: dict[str, dict[int, str]] = {path: {} for path in files if path.endswith(".py")}
    for edit in edits:
        if edit.is_function and edit.changes_code and not layout.is_test_module(edit.path):
            for unit in edit.new:
                if unit.kind == "function":
                    functions[edit.path][unit.lines[0]] = edit.id

    added_or_removed = {}
    for path in files:
        for tree in (parent, patch):
            if path not in tree.entries:
                added_or_removed[path] = _outermost_missing(tree, path)
    return Changes(functions=functions, files=files, added_or_removed=added_or_removed)


def _outermost_missing(tree: Checkout, path: str) -> str:
    """Returns the outermost folder above `path` that the tree lacks, or `path` itself if it has them all."""
    for folder in reversed(Path(path).parents):
        if not (tree.folder / folder).exists():
            return folder.as_posix()
    return path


def changed_lines(edit: Edit, parent: Checkout, patch: Checkout) -> tuple[set[int], set[int]]:
    """Returns the numbers of a function's changed lines on the parent, and those on the patch.

    Where only the other side has lines, the line that follows their place counts as changed.
    """
    old_numbers = _line_numbers_of(edit.old)
    new_numbers = _line_numbers_of(edit.new)
    old_lines = _stripped_lines(parent.folder / edit.path, old_numbers)
    new_lines = _stripped_lines(patch.folder / edit.path, new_numbers)

    old_changed: set[int] = set()
    new_changed: set[int] = set()
    matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if operation != "equal":
            old_changed.update(old_numbers[old_start : max(old_end, old_start + 1)])
            new_changed.update(new_numbers[new_start : max(new_end, new_start + 1)])
    return old_changed, new_changed


def _line_numbers_of(units: list[Unit]) -> list[int]:
    numbers: list[int] = []
    for unit in units:
        numbers.extend(unit.lines)
    return numbers


def _stripped_lines(file: Path, numbers: list[int]) -> list[bytes]:
    if not numbers:  # This side may not even have the file.
        return []
    lines = file.read_bytes().splitlines()
    return [lines[number - 1].strip() for number in numbers]


def changed_stretches(edit: Edit, parent: Checkout, patch: Checkout) -> dict[int, set[int]]:
    """Returns the changed lines of the patch's function, by the first changed statement of their stretch.

    A stretch is a row of statements in one block, up to the head of the next one that has blocks itself. So it is
    run as a whole unless it raises. A function inside it counts as one statement, as its code may outlive any watching.
    """
    _, new_changed = changed_lines(edit, parent, patch)
    stretches: dict[int, set[int]] = {}
    blocks = [unit.node.body for unit in edit.new if isinstance(unit.node, Function)]
    for block in blocks:  # The list grows as the loop goes into inner blocks.
        first_line = None
        for statement in block:
            lines = new_changed.intersection(_lines_before_blocks(statement))
            if lines and _does_something(statement):
                first_line = first_line or statement.lineno
                stretches.setdefault(first_line, set()).update(lines)
            inner_blocks = list(_inner_blocks_of(statement))
            if inner_blocks:
                blocks += inner_blocks
                first_line = None
    return stretches


def _does_something(statement: ast.stmt) -> bool:
    return not (is_bare_literal(statement) or isinstance(statement, ast.Global | ast.Nonlocal | ast.Pass))


def _lines_before_blocks(statement: ast.stmt) -> range:
    """Returns the statement's lines up to its body, as those of `if ...:`. A definition keeps all its lines."""
    body = getattr(statement, "body", None)
    if body and not isinstance(statement, Function | ast.ClassDef):
        last = max(statement.lineno, body[0].lineno - 1)
    else:
        last = statement.end_lineno or statement.lineno
    return range(statement.lineno, last + 1)


def _inner_blocks_of(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    """Yields the statement's blocks, with those of its `except` and `case` clauses. A definition has none."""
    if isinstance(statement, Function | ast.ClassDef):
        return
    clauses = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    for clause in clauses:
        for block_field in BLOCK_FIELDS:
            if block := getattr(clause, block_field, None):
                yield block
