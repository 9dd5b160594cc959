"""What the search of costs aims at: the changes to the code that the tests can meet."""

import ast
import functools
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pytest_maremark.record import events
from pytest_maremark.record.events import Cause
from pytest_maremark.record.text import digest
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.source.reach.changes import Edit, changed_lines, is_only_the_body
from pytest_maremark.source.reach.units import Unit
from pytest_maremark.source.trees.roles import is_document, is_native_product, is_native_source

from . import thresholds

_CACHE = re.compile(r"cache|memo(i[sz]|$)", re.IGNORECASE)


@dataclass
class Target:
    """A function that the patch changed, or one that names something which the patch changed."""

    change: Cause
    lines: tuple[frozenset[int] | None, frozenset[int] | None]
    """Its changed lines on the parent and on the patch. None where that tree lacks it."""
    literals: list[str] = field(default_factory=list)
    """The strings in both versions, and in the changed statements that it names."""
    lost_its_cache: bool = False
    words: frozenset[str] = frozenset()
    """The names in the patch's version."""

    @property
    def is_on_both_trees(self) -> bool:
        return None not in self.lines


@dataclass
class ChangedCode:
    targets: dict[str, Target] = field(default_factory=dict)
    """By the function's id."""
    others: list[Cause] = field(default_factory=list)
    """The changes that are no function's: statements, files and dependencies."""
    statements: dict[tuple[str, int], str] = field(default_factory=dict)
    """The id of the change at each path and line of the patch, outside functions."""
    literals: list[str] = field(default_factory=list)
    """The strings that only one tree has."""
    has_a_dependency: bool = False
    bears_on_imports: bool = False
    digest: str = ""
    test_data: list[str] = field(default_factory=list)
    """The changed files outside the spec that only tests name. Both trees get the patch's version."""

    @property
    def functions(self) -> set[str]:
        """Those that the patch has changed itself."""
        return {name for name, target in self.targets.items() if target.change.function == name}

    @functools.cached_property
    def ids(self) -> frozenset[str]:
        """Of all changes."""
        return frozenset({*self.functions, *(cause.function for cause in self.others)})

    @functools.cached_property
    def on_both_trees(self) -> frozenset[str]:
        return frozenset(name for name, target in self.targets.items() if target.is_on_both_trees)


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
        elif edit.is_file and _is_test_data(trees, edit):
            changed.test_data.append(edit.path)
        elif edit.is_file and _is_a_new_or_removed_document(trees, edit):
            continue
        elif edit.id in met or (is_unseen and (is_native_source(edit.path) or is_native_product(edit.path))):
            changed.others.append(_as_a_cause(edit))
            changed.has_a_dependency |= edit.dependency is not None
            changed.bears_on_imports = True
        for unit in (unit for unit in edit.new if unit.kind != "function"):
            changed.statements |= {
                (edit.path, line): edit.id for line in unit.lines[: 1 if unit.kind == "class" else None]
            }
    for unit, edit in _users_of(comparison, [edit for edit in edits if edit.id in met and not edit.is_function]):
        naming = (node.lineno for node in ast.walk(unit.node) if isinstance(node, ast.expr) and _names(node, edit))
        target = Target(_as_a_cause(edit), (frozenset(), frozenset(naming)), words=frozenset(unit.words))
        changed.targets.setdefault(unit.id, target).literals += _literals([unit, *edit.old, *edit.new])
    _summarise(changed, edits, trees)
    return changed


def _is_test_data(trees: Trees, edit: Edit) -> bool:
    """Whether it lies outside the project's packages, the spec names it or its folder, and the code names neither."""
    packages = tuple(f"{place}/" for place in trees.patch.pins().packages.values())
    if edit.dependency or edit.path.endswith(".py") or edit.path.startswith(packages) or is_document(edit.path):
        return False
    folder, name = posixpath.split(edit.path)
    patterns = [re.escape(name), *([rf"""["'/]{re.escape(posixpath.basename(folder))}["'/]"""] if folder else [])]
    naming = re.compile("|".join(patterns).encode(errors="replace"))
    spec = [path for path in trees.layout.spec_files if path.endswith(".py")]

    def is_named_in(paths: Sequence[str]) -> bool:
        return any(naming.search(trees.index.source(path)) for path in paths)

    return is_named_in(spec) and not is_named_in(trees.layout.code)


def _is_a_new_or_removed_document(trees: Trees, edit: Edit) -> bool:
    """Any listing of a folder counts as meeting such a file, and says nothing of a cost."""
    is_on_both_trees = edit.path in trees.parent.entries and edit.path in trees.patch.entries
    return not edit.dependency and is_document(edit.path) and not is_on_both_trees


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
    lines = changed_lines(edit, trees.parent, trees.patch)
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
                if (
                    is_a_user
                    and not (owners and unit.owner in with_their_own)
                    and (found := found + 1) <= thresholds.MOST_USERS_OF_A_NAME
                ):
                    yield unit, edit
