"""Sorting the patch's edits into the `ChangedCode` that the search of costs aims at.

An edited function becomes a target. A changed statement, file or dependency has no calls to measure, so it is kept as
a possible cause, and the unchanged functions that name what it binds become targets in its place.

A *target* is a function whose costs are to be compared. A *unit* is a function, a class or a statement of a module (see
`source/reach/units.py`). A *ticket* is the user's stored acceptance of a finding.
"""

import ast
import posixpath
import re
from collections.abc import Iterable, Sequence

from pytest_maremark.record import events
from pytest_maremark.record.events import Cause
from pytest_maremark.record.text import digest
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.source.reach.changes import Edit, changed_lines, is_only_the_body
from pytest_maremark.source.reach.units import Unit
from pytest_maremark.source.trees.roles import is_document, is_native_product, is_native_source

from . import thresholds
from .changed_code import ChangedCode, Target
from .literals import Literal, literals_in, texts_in

_CACHE = re.compile(r"cache|memo(i[sz]|$)", re.IGNORECASE)


def find_changed_code(comparison: Comparison) -> ChangedCode:
    """Returns the targets and the other changes among the patch's edits outside the spec."""
    trees = comparison.trees
    recorded = _recorded_changes(comparison)
    reached = _reached_changes(comparison, recorded.values())
    edits = []
    for edit in comparison.tracing_pass.edits:
        is_outside_the_spec = edit.id in recorded and not recorded[edit.id].in_spec
        if is_outside_the_spec and (edit.is_file or edit.changes_code):
            edits.append(edit)

    changed = ChangedCode()
    may_run_unseen = not comparison.tests.sessions.is_watched or trees.builds_differ
    for edit in edits:
        if edit.is_function:
            changed.targets[edit.id] = _target_of(trees, edit)
            if not is_only_the_body(edit) or recorded[edit.id].for_every_test:
                changed.affects_imports = True
        elif edit.is_file and _is_test_data(trees, edit):
            changed.test_data.append(edit.path)
        elif edit.is_file and _is_a_new_or_removed_document(trees, edit):
            continue  # Any listing of its folder counts as reading such a file, and says nothing of a cost.
        elif edit.id in reached or (may_run_unseen and _is_native(edit.path)):
            changed.others.append(_as_a_cause(edit))
            changed.affects_imports = True
            if edit.dependency is not None:
                changed.has_a_dependency = True
        _note_statements(changed, edit)

    _add_users(changed, trees, [edit for edit in edits if edit.id in reached and not edit.is_function])
    relevant_edits = _edits_that_may_affect_costs(changed, edits)
    _note_literals_of_one_side_only(changed, relevant_edits)
    changed.digest = _digest_of(trees, relevant_edits)
    return changed


def _recorded_changes(comparison: Comparison) -> dict[str, events.Change]:
    """Returns the changes that the patch's record lists, by their ids."""
    changes = {}
    for line in comparison.patch.recording.record.lines.all(events.Changes):
        for change in line.changes:
            changes[change.id] = change
    return changes


def _reached_changes(comparison: Comparison, changes: Iterable[events.Change]) -> set[str]:
    """Returns the ids of the changes that some check ran or read, or that count for every test."""
    reached = {change.id for change in changes if change.for_every_test}
    for reach in comparison.tracing_pass.reaches.values():
        reached.update(reach.ran)
    return reached


def _is_native(path: str) -> bool:
    return is_native_source(path) or is_native_product(path)


def _is_test_data(trees: Trees, edit: Edit) -> bool:
    """Returns whether a file lies outside the project's packages, and only the spec names it or its folder."""
    package_folders = tuple(f"{folder}/" for folder in trees.patch.import_pins().packages.values())
    is_code = edit.path.endswith(".py") or edit.path.startswith(package_folders)
    if edit.dependency or is_code or is_document(edit.path):
        return False

    folder, file_name = posixpath.split(edit.path)
    patterns = [re.escape(file_name)]
    if folder:  # A folder's name counts only as a whole string, or as a whole part of a path.
        folder_name = re.escape(posixpath.basename(folder))
        patterns.append(rf"""["'/]{folder_name}["'/]""")
    mention = re.compile("|".join(patterns).encode(errors="replace"))

    def is_named_in(paths: Sequence[str]) -> bool:
        return any(mention.search(trees.index.source(path)) for path in paths)

    spec_modules = [path for path in trees.layout.spec_files if path.endswith(".py")]
    return is_named_in(spec_modules) and not is_named_in(trees.layout.code)


def _is_a_new_or_removed_document(trees: Trees, edit: Edit) -> bool:
    is_on_both_trees = edit.path in trees.parent.entries and edit.path in trees.patch.entries
    return not edit.dependency and is_document(edit.path) and not is_on_both_trees


def _as_a_cause(edit: Edit) -> Cause:
    line = edit.new[0].node.lineno if edit.new else None
    return Cause(function=edit.id, line=line)


def _target_of(trees: Trees, edit: Edit) -> Target:
    """Returns the target of an edited or new function: its changed lines, and the strings and names in it.

    The lines are a pair, with the parent's first. Those are None if the parent lacks the function.
    """
    parent_lines, patch_lines = changed_lines(edit, trees.parent, trees.patch)
    was_a_function = any(unit.kind == "function" for unit in edit.old)
    return Target(
        change=_as_a_cause(edit),
        lines=(frozenset(parent_lines) if was_a_function else None, frozenset(patch_lines)),
        literals=texts_in([*edit.old, *edit.new]),
        lost_its_cache=_names_a_cache(edit.old) and not _names_a_cache(edit.new),
        has_a_new_cache=_names_a_cache(edit.new) and not _names_a_cache(edit.old),
        has_a_changed_closure=not patch_lines.isdisjoint(_lines_of_closures_in(edit.new)),
        words=frozenset(_words_in(edit.new)),
    )


def _lines_of_closures_in(units: Iterable[Unit]) -> set[int]:
    lines: set[int] = set()
    for unit in units:
        for node in ast.walk(unit.node):
            if node is not unit.node and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first_line = min(part.lineno for part in (node, *node.decorator_list))
                lines.update(range(first_line, (node.end_lineno or node.lineno) + 1))
    return lines


def _words_in(units: Iterable[Unit]) -> set[str]:
    words = set()
    for unit in units:
        words |= unit.words
    return words


def _names_a_cache(units: Iterable[Unit]) -> bool:
    return any(_CACHE.search(word) for word in _words_in(units))


def _note_statements(changed: ChangedCode, edit: Edit) -> None:
    """Notes which lines outside functions belong to this edit. A class has only its first, without its members."""
    for unit in edit.new:
        if unit.kind == "function":
            continue
        lines = unit.lines[:1] if unit.kind == "class" else unit.lines
        for line in lines:
            changed.statements[edit.path, line] = edit.id


def _add_users(changed: ChangedCode, trees: Trees, edits: Sequence[Edit]) -> None:
    """Makes targets of the functions that name what these edits bind. The lines that name it count as changed."""
    uses = []
    for edit in edits:
        uses += [(user, edit) for user in _users_of(trees, edit)]
    for user, edit in uses[: thresholds.MOST_USERS_OF_A_NAME]:
        if user.id not in changed.targets:
            patch_lines = _lines_that_name(user, _names_bound_by(edit))
            changed.targets[user.id] = Target(
                _as_a_cause(edit), (frozenset(), patch_lines), words=frozenset(user.words)
            )
        changed.targets[user.id].literals += texts_in([user, *edit.old, *edit.new])


def _users_of(trees: Trees, edit: Edit) -> list[Unit]:
    """Returns the functions that name what a changed statement binds, also by way of other statements of its module."""
    versions = [*edit.old, *edit.new]
    is_an_import = any(unit.kind == "import" for unit in versions)  # What it binds is private to its module.
    names = _names_bound_by(edit)
    if not is_an_import:
        for unit in trees.index.units(edit.path):
            if unit.kind == "statement" and not names.isdisjoint(unit.words):
                names.update(unit.binds)
    if not names:
        return []

    classes = {unit.owner.name for unit in versions if unit.owner}
    paths = [edit.path] if is_an_import else list(dict.fromkeys([edit.path, *trees.layout.code]))
    users = []
    for path in paths:
        if any(name.encode() in trees.index.source(path) for name in names):  # Other modules need not be parsed.
            users += _users_among(trees.index.units(path), names, classes)
    return users


def _users_among(units: Sequence[Unit], names: set[str], classes: set[str]) -> list[Unit]:
    """Returns the functions of one module that use these names. `classes` has the names' class, if they have one."""
    # Another class may have an attribute of the same name, as each rule of a parser has its pattern.
    unrelated_classes = set()
    if classes:
        for unit in units:
            if unit.owner and unit.owner.name not in classes and not names.isdisjoint(unit.binds):
                unrelated_classes.add(unit.owner)
    users = []
    for unit in units:
        uses_a_name = unit.kind == "function" and not names.isdisjoint(unit.words)
        if uses_a_name and unit.owner not in unrelated_classes:
            users.append(unit)
    return users


def _names_bound_by(edit: Edit) -> set[str]:
    names: set[str] = set()
    for unit in (*edit.old, *edit.new):
        names.update(name for name in unit.binds if not name.startswith("__"))
    return names


def _lines_that_name(function: Unit, names: set[str]) -> frozenset[int]:
    lines = set()
    for node in ast.walk(function.node):
        if isinstance(node, ast.Name) and node.id in names:
            lines.add(node.lineno)
        if isinstance(node, ast.Attribute) and node.attr in names:
            lines.add(node.lineno)
    return frozenset(lines)


def _edits_that_may_affect_costs(changed: ChangedCode, edits: Sequence[Edit]) -> list[Edit]:
    """Leaves out the files that no test reads, such as a changelog. They affect no cost, and must not void a ticket."""
    other_ids = {cause.function for cause in changed.others}
    return [edit for edit in edits if not edit.is_file or edit.id in other_ids or edit.path.endswith(".py")]


def _digest_of(trees: Trees, edits: Sequence[Edit]) -> str:
    """Returns the digest to which a ticket is bound. Stored tickets depend on the exact form of what is digested."""
    files = []
    units = []
    for edit in edits:
        if edit.is_file:
            files.append((edit.id, [trees.parent.entries.get(edit.path), trees.patch.entries.get(edit.path)]))
        units.append((edit.id, [_headers_and_bodies(edit.old), _headers_and_bodies(edit.new)]))
    return digest(ascii([files, units]))


def _headers_and_bodies(units: Iterable[Unit]) -> list[tuple[str, str]]:
    return [unit.texts[:2] for unit in units]


def _note_literals_of_one_side_only(changed: ChangedCode, edits: Sequence[Edit]) -> None:
    on_the_parent: dict[str, Literal] = {}
    on_the_patch: dict[str, Literal] = {}
    for edit in edits:
        on_the_parent |= {literal.text: literal for literal in literals_in(edit.old)}
        on_the_patch |= {literal.text: literal._replace(change=edit.id) for literal in literals_in(edit.new)}
    changed.added_literals = [on_the_patch[text] for text in sorted(on_the_patch.keys() - on_the_parent.keys())]
    changed.removed_literals = [on_the_parent[text] for text in sorted(on_the_parent.keys() - on_the_patch.keys())]
