"""Questions about what differs between the parent's tree and the patch's. None of them runs anything.

An *edit* is one file, definition or statement that differs. A test is *in step* with both trees' code if the edits to
the spec leave it as it was, so that it is safe to run on either (`source/reach/spec_changes.py`).
"""

import functools
import posixpath
from collections.abc import Iterable

from pytest_maremark.session.job import Changes, module_of
from pytest_maremark.source.reach.changes import Edit, changed_stretches, edits_between, to_be_watched
from pytest_maremark.source.reach.index import Index
from pytest_maremark.source.reach.spec_changes import SpecChanges
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees.checkouts import Checkout


class Diff:
    """The part of `Trees` that knows the patch's edits. `Trees` inherits from it, and sets these three attributes."""

    parent: Checkout
    patch: Checkout
    layout: Layout

    @functools.cached_property
    def index(self) -> Index:
        """The parsed modules of the patch."""
        return Index(self.patch.folder)

    @functools.cached_property
    def edits(self) -> list[Edit]:
        """An edit for each file that differs, and one for each changed definition or statement in a module."""
        return list(edits_between(self.parent, self.patch, self.index))

    @functools.cached_property
    def changes(self) -> Changes:
        """The edits in the form in which a session or a worker watches them."""
        return to_be_watched(self.edits, self.parent, self.patch, self.layout)

    @functools.cached_property
    def changed_statements(self) -> dict[str, dict[int, str]]:
        """For each module of the code, the lines whose runs the user's run counts, each with its function's id."""
        lines_by_module: dict[str, dict[int, str]] = {}
        for edit in self.edits:
            if edit.is_function and edit.changes_code and not self.layout.is_spec(edit.path):
                functions_by_line = lines_by_module.setdefault(edit.path, {})
                for line in changed_stretches(edit, self.parent, self.patch):
                    functions_by_line[line] = edit.id
        return lines_by_module

    def spec_changes(self, changed_spec: Iterable[str]) -> SpecChanges:
        """Compares both versions of these files, which tells the tests that are in step with either tree's code."""
        parents_index = Index(self.parent.folder)
        versions = {path: (parents_index.source(path), self.index.source(path)) for path in changed_spec}
        return SpecChanges(versions, self.index, self.layout, self.patch.project)

    def id_of(self, path: str) -> str:
        """Returns a path in the tree as the ids of tests have it, which is relative to pytest's root folder."""
        return posixpath.relpath(f"/{path}", f"/{self.patch.project}")

    def path_of(self, test: str) -> str:
        """Returns the file of a test, or of a module's id, as a path in the tree."""
        return posixpath.normpath(posixpath.join(self.patch.project, module_of(test)))

    def edit_of_test(self, test: str) -> str | None:
        """Returns the id of the edit that changes the test's own function, or None if the patch leaves that alone."""
        without_parameters = test.partition("[")[0]
        qualified_name = without_parameters.partition("::")[2].replace("::", ".")
        function_id = f"{self.path_of(test)}::{qualified_name}"
        return function_id if function_id in self._edited_functions else None

    def is_an_edited_doctest(self, test: str) -> bool:
        """Says whether the test is a doctest outside the spec whose text the patch changes.

        It lies among the code, so no overlay can give both trees the same version of it.
        """
        path = self.path_of(test)
        if self.layout.is_spec(path):
            return False
        test_name = test.partition("::")[2]
        return any(test_name.endswith(name) for name in self._edited_docstrings.get(path, ()))

    @functools.cached_property
    def _edited_functions(self) -> set[str]:
        return {edit.id for edit in self.edits if edit.is_function and edit.changes_code}

    @functools.cached_property
    def _edited_docstrings(self) -> dict[str, list[str]]:
        """For each file, the names of the things whose docstring changed. An empty name stands for the whole file."""
        names_by_file: dict[str, list[str]] = {}
        for edit in self.edits:
            if "docs" in edit.aspects or not edit.path.endswith(".py"):
                name = edit.id.partition("::")[2].removesuffix("__doc__").removesuffix(".")
                names_by_file.setdefault(edit.path, []).append(name)
        return names_by_file
