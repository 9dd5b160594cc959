"""Says which changes a check may have reached. It has reached none only where its trace proves that.

Both trees do the same until a process first reaches something that differs. So a run on the patch that reaches no
change stands for the parent's run too.

| A change to | Is reached when |
|---|---|
| a function's body | the function is called |
| a file | the file is read or looked for |
| a docstring or an annotation | the module is imported, and some code that may read such text runs |
| anything else in a module | the module is imported; `importing.py` has the exceptions |

Where a trace is partial, as after a child process, every change to a module counts as reached.

A *trace* (`tracing.py`) is what a process of the patch was seen to call, import and read. An *edit* (`changes.py`) is a
file, a dependency or a name in a module that differs between the trees. A *unit* (`units.py`) is a function, a class's
heading, one imported name, or another statement.
"""

import functools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from pytest_maremark.record.events import Change, ChangeKind, CheckKind, Reach
from pytest_maremark.record.text import digest
from pytest_maremark.session.watch import IMPORTED
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees import roles
from pytest_maremark.source.trees.checkouts import Checkout

from .changes import Edit
from .importing import ImportEffects
from .index import Index
from .tracing import Trace
from .units import Unit

_MATCHES_NOTHING = "(?!)"


@dataclass
class Surroundings:
    """What the proof needs to know of the two trees, beyond the text of the edits."""

    parent: Checkout
    patch: Checkout
    layout: Layout
    imported: tuple[list[str], list[str]]
    """The names of the modules that collection imported, in their order, on the parent and on the patch."""
    modules: list[str]
    """The files of the project that the patch's collection imported."""
    unseen: set[str]
    """Changed files that take effect before anything is watched, as through pytest's configuration or a build."""


class Proof:
    """Judges traces of the patch against its edits. A change is known by the id of its edit."""

    def __init__(self, edits: Sequence[Edit], index: Index, collection: Trace, around: Surroundings) -> None:
        """`index` reads the patch's tree. `collection` is the trace of all that the patch did before any check ran."""
        self.edits = edits
        self.index = index
        self.collection = collection
        self.surroundings = around
        self._parent_index = Index(around.parent.folder)
        self._import_effects = ImportEffects(
            around.parent, around.patch, around.layout, self._parent_index, around.imported
        )
        self._takes_effect_on_import = functools.cache(self._judge_import)
        self._reached_by_any_check: set[str] = set()

    # What one trace reaches

    def changes_reached_in(self, trace: Trace) -> set[str]:
        """Returns the changes that the trace may have reached, after which the two trees may no longer do the same."""
        return {edit.id for edit in self.edits if _was_run(edit, trace) or self._may_be_reached(edit, trace)}

    def _may_be_reached(self, edit: Edit, trace: Trace) -> bool:
        """Says whether the edit may have taken effect in some other way than by a traced call or read."""
        if edit.dependency:
            # Whatever imported the package may have passed it on, so no trace can rule it out.
            return edit.dependency.is_private
        if edit.is_file and edit.path in self._untraceable_files:
            return True
        if not edit.path.endswith(".py"):
            return False
        if edit.is_file and not self._differs_as_a_whole(edit.path):
            return False  # The edits of the module's units speak for it.
        if trace.is_partial:
            return True

        import_of_module = IMPORTED + edit.path
        was_imported_in_trace = import_of_module in trace.touched_changes
        changes_text_that_is_read = not edit.aspects.isdisjoint(trace.reads)
        if changes_text_that_is_read and (was_imported_in_trace or import_of_module in self.collection.touched_changes):
            return True
        return was_imported_in_trace and self._takes_effect_on_import(edit.id)

    def _differs_as_a_whole(self, path: str) -> bool:
        """Says whether a module cannot be compared by units, since one tree lacks it or it is empty or not Python."""
        if path not in self.surroundings.parent.entries or not self._parent_index.units(path):
            return True
        return path not in self.surroundings.patch.entries or not self.index.units(path)

    def _judge_import(self, edit_id: str) -> bool:
        """Says whether an edit takes effect on import. It takes an id, since an edit cannot be the key of a cache."""
        return self._import_effects.takes_effect_on_import(self._edits_by_id[edit_id])

    @functools.cached_property
    def _edits_by_id(self) -> dict[str, Edit]:
        return {edit.id: edit for edit in self.edits}

    @functools.cached_property
    def _untraceable_files(self) -> set[str]:
        """The changed files that may take effect without leaving a trace.

        That includes a removed file which the code names, since native code may look for it unseen.
        """
        files = set(self.surroundings.unseen)
        for removed in self.surroundings.parent.entries.keys() - self.surroundings.patch.entries.keys():
            if not removed.endswith(".py") and self.is_named([removed]):
                files.add(removed)
        return files

    def is_named(self, paths: Sequence[str]) -> bool:
        """Says whether an imported module has a string with the name, folder or ending of one of these files."""
        pattern = _pattern_of_strings_naming(paths)
        return any(pattern.search(self.index.source(module)) for module in self.surroundings.modules)

    # What one check reaches

    def reach_of(
        self, check: str, module: str, kind: CheckKind, trace: Trace, earlier: Trace, also_ran: Collection[str] = ()
    ) -> Reach:
        """Returns the record's line on which changes a check ran, and which others may affect it.

        `module` is the check's file. `earlier` is the trace of its process before it, which may have left a changed
        result in a cache. `also_ran` are the changes that the check ran in the user's run.
        """
        ran = [edit.id for edit in self.edits if _was_run(edit, trace) or edit.id in also_ran]

        may_affect_it = self.changes_reached_in(trace) | self.changes_reached_in(earlier) | self._run_during_collection
        files_in_use = {module, *trace.functions}
        for edit in self.edits:
            if edit.path in files_in_use and self._is_beside_a_test(edit, kind):
                may_affect_it.add(edit.id)
        reached = [edit.id for edit in self.edits if edit.id in may_affect_it and edit.id not in ran]

        changes = {*ran, *reached}
        self._reached_by_any_check |= changes
        code = self._digest_of_code(trace, changes) if changes and kind != "test" else ""
        return Reach(check=check, kind=kind, ran=ran, reached=reached, code=code)

    @functools.cached_property
    def _run_during_collection(self) -> set[str]:
        """The changed functions that ran as modules were collected, such as a helper that makes a test's cases."""
        calls_only = Trace(functions=self.collection.functions)
        return {edit.id for edit in self.edits if _was_run(edit, calls_only)}

    def _is_beside_a_test(self, edit: Edit, kind: CheckKind) -> bool:
        """Says whether an edit of a file that a check uses counts although no trace shows it.

        That holds for the helpers and constants of a test module, whose functions are not watched. It also holds for an
        ordinary test whose own file is not Python, as a doctest's may be.
        """
        if edit.is_file:
            return kind == "test" and not edit.path.endswith(".py")
        if not self.surroundings.layout.is_test_module(edit.path):
            return False
        return not all(unit.is_a_test or unit.is_docstring for unit in edit.units)

    def _digest_of_code(self, trace: Trace, changes: set[str]) -> str:
        """Returns a digest of what a check runs and reads, and of both versions of the changes that it reaches.

        A ticket, which is a person's approval of a finding, holds for as long as this stays the same. So the form of
        what is hashed must not change.
        """
        code_in_use = sorted((unit.id, unit.texts.code) for unit in self._units_in_use(trace))

        changed_code = []
        paths = set(trace.files)
        for edit in self.edits:
            if edit.id not in changes:
                continue
            old_code = [unit.texts.code for unit in edit.old]
            new_code = [unit.texts.code for unit in edit.new]
            changed_code.append((edit.id, [old_code, new_code]))
            if edit.is_file:
                paths.add(edit.path)

        file_versions = []
        for path in sorted(paths):
            file_versions.append(
                (path, self.surroundings.parent.entries.get(path), self.surroundings.patch.entries.get(path))
            )
        return digest(ascii([code_in_use, changed_code, file_versions]))

    def _units_in_use(self, trace: Trace) -> set[Unit]:
        """Returns the functions that ran, and the statements of their modules that bind a name which they use."""
        units = set(self.index.functions_in(trace))
        words_of_functions: set[str] = set()
        for function in units:
            words_of_functions |= function.words
        for path in trace.functions:
            for unit in self.index.units(path):
                if unit.kind == "statement" and not words_of_functions.isdisjoint(unit.binds):
                    units.add(unit)
        return units

    # The record's list of changes

    def changes(self, run_by_tests: set[str], for_every_test: set[str]) -> Iterator[Change]:
        """Yields the changes for the record. `reach_of` must have been called for every check before.

        An edit of mere text, such as a docstring, is left out unless a check or an ordinary test reached it.
        """
        for edit in self.edits:
            was_reached = edit.id in self._reached_by_any_check or edit.id in run_by_tests
            if _is_only_text(edit) and not was_reached:
                continue
            yield Change(
                id=edit.id,
                kind=_kind_of(edit),
                line=edit.new[0].lines[0] if edit.new else None,
                in_spec=self.surroundings.layout.is_spec(edit.path),
                at_import=edit.is_function and _was_run(edit, self.collection),
                for_every_test=edit.id in for_every_test,
            )


def _was_run(edit: Edit, trace: Trace) -> bool:
    """Says whether the trace shows a call of the changed function, or a read of the changed file."""
    if not (edit.is_file or edit.changes_code):
        return False
    if edit.id in trace.touched_changes:
        return True
    first_lines = trace.functions.get(edit.path, set())
    return any(unit.kind == "function" and unit.lines[0] in first_lines for unit in edit.new)


def _pattern_of_strings_naming(paths: Sequence[str]) -> re.Pattern[bytes]:
    """Returns a pattern that finds, in source code, a string literal which may stand for one of these files."""
    words: set[str] = set()
    endings = set()
    for path in paths:
        folder_and_name = path.split("/")[-2:]
        words.update(folder_and_name)
        words.add(PurePosixPath(path).stem)
        endings.add(PurePosixPath(path).suffix)

    alternatives = []
    for word in words - {""}:
        alternatives.append(rf"""["'/]{re.escape(word)}["']""")  # The word is a whole string, or ends a path.
        alternatives.append(rf"""["']{re.escape(word)}/""")  # The word begins a path.
    for ending in endings - {""}:
        alternatives.append(rf"""{re.escape(ending)}["']""")
    # Without any alternative the pattern would be empty, and match everywhere.
    alternatives.append(_MATCHES_NOTHING)
    return re.compile(os.fsencode("|".join(alternatives)))


def _is_only_text(edit: Edit) -> bool:
    """Says whether the edit changes no code: it is a module taken as a file, or a docstring, annotation or move."""
    if edit.is_file:
        return edit.path.endswith(".py")
    return not edit.changes_code


def _kind_of(edit: Edit) -> ChangeKind:
    if edit.is_file:
        if roles.is_native_source(edit.path) or roles.is_native_product(edit.path):
            return "native"
        return "dependency" if edit.dependency else "file"
    if not edit.changes_code:
        return "statement"
    if not edit.new:
        return "removed"
    return "function" if edit.is_function else "statement"
