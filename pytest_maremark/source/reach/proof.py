"""Which changes a check may have met. It has met none only where what ran proves that.

Both trees do the same until a process first meets something that differs. So a run on the patch that meets nothing
stands for the parent's run too. A function's body is met when it is called, and a file when it is read or looked for.
Anything else in a module is met when the module is imported.
"""

import ast
import functools
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from pytest_maremark.record.events import Change, ChangeKind, CheckKind, Reach
from pytest_maremark.record.text import digest
from pytest_maremark.session.watch import IMPORTED
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees import roles
from pytest_maremark.source.trees.checkouts import Checkout

from .changes import Edit, keeps_its_outside
from .index import Index
from .tracing import Trace
from .units import Function, Unit


@dataclass
class Surroundings:
    """What the edits' own text does not tell."""

    parent: Checkout
    patch: Checkout
    layout: Layout
    imported: tuple[list[str], list[str]]
    """The modules that each tree's collection imported, by name and in their order."""
    modules: list[str]
    """The files of the project that the patch's collection imported."""
    unseen: set[str]
    """Changed files that take effect before anything is watched, as through pytest's configuration or a build."""


class Proof:
    def __init__(self, edits: Sequence[Edit], index: Index, collection: Trace, around: Surroundings) -> None:
        """`collection` is what the patch met before any check ran."""
        self.edits, self.index, self.collection, self.around = edits, index, collection, around
        self._old_index = Index(around.parent.folder)
        self._reached: set[str] = set()
        self._is_met_by_import = functools.cache(self._find_whether_met_by_import)

    def met_in(self, trace: Trace) -> set[str]:
        """Returns the changes after which the two trees may no longer do the same."""
        return {edit.id for edit in self.edits if self._was_run(edit, trace) or self._may_be_met(edit, trace)}

    def _was_run(self, edit: Edit, trace: Trace) -> bool:
        if edit.is_file or edit.changes_code:
            lines = trace.functions.get(edit.path, set())
            return edit.id in trace.met or any(unit.lines[0] in lines for unit in edit.new if unit.kind == "function")
        return False

    def _may_be_met(self, edit: Edit, trace: Trace) -> bool:
        if edit.dependency:  # whatever imported it may have passed it on
            return edit.dependency.is_private
        if edit.is_file and edit.path in self._unseen:
            return True
        if not edit.path.endswith(".py") or (edit.is_file and not self._differs_as_a_whole(edit.path)):
            return False
        if trace.is_partial or (not edit.aspects.isdisjoint(trace.reads) and self._was_imported(edit.path, trace)):
            return True
        return IMPORTED + edit.path in trace.met and self._is_met_by_import(edit.id)

    @functools.cached_property
    def _unseen(self) -> set[str]:
        """Native code may look for a removed file without a trace."""
        removed = self.around.parent.entries.keys() - self.around.patch.entries.keys()
        return self.around.unseen | {path for path in removed if not path.endswith(".py") and self.is_named([path])}

    def is_named(self, paths: Sequence[str]) -> bool:
        """Whether an imported module has a string with the name, the folder or the ending of one of these files."""
        words = {word for path in paths for word in (*path.split("/")[-2:], PurePosixPath(path).stem) if word}
        strings = [rf"""["'/]{re.escape(word)}["']|["']{re.escape(word)}/""" for word in words]
        endings = [rf"""{re.escape(ending)}["']""" for ending in {PurePosixPath(path).suffix for path in paths} - {""}]
        pattern = re.compile(os.fsencode("|".join([*strings, *endings, "(?!)"])))
        return any(pattern.search(self.index.source(path)) for path in self.around.modules)

    def _was_imported(self, path: str, trace: Trace) -> bool:
        return IMPORTED + path in trace.met | self.collection.met

    def _differs_as_a_whole(self, path: str) -> bool:
        """Whether only one tree has the module, or its text is no Python."""
        trees = (self.around.parent, self._old_index), (self.around.patch, self.index)
        return any(path not in tree.entries or not index.units(path) for tree, index in trees)

    @functools.cached_property
    def _by_id(self) -> dict[str, Edit]:
        return {edit.id: edit for edit in self.edits}

    def _find_whether_met_by_import(self, name: str) -> bool:
        edit = self._by_id[name]
        if self.around.layout.is_test_module(edit.path):
            return not all(map(self._stays_in_its_test_module, (*edit.old, *edit.new)))
        return edit.is_file or not (keeps_its_outside(edit) or self._only_adds_a_function(edit))

    def _only_adds_a_function(self, edit: Edit) -> bool:
        """Whether it defines one under a name that no code of the parent knows, and runs nothing as it does."""
        if edit.old or not all(unit.kind == "function" and not unit.has_own_decorator for unit in edit.new):
            return False
        if any(unit.owner and _may_read_its_members(unit.owner) for unit in edit.new):
            return False
        name = edit.new[0].binds[0]
        nodes = (node for unit in edit.new for part in unit.header_nodes for node in ast.walk(part))
        is_plain = not any(isinstance(node, ast.Call) for node in nodes) and "fixture" not in edit.new[0].texts.header
        modules = (path for path in self.around.parent.entries if path.endswith(".py"))
        is_known = name.startswith(("__", "pytest_")) or any(
            name in self._old_index.words(path) for path in modules if name.encode() in self._old_index.source(path)
        )
        return is_plain and not is_known

    def _stays_in_its_test_module(self, unit: Unit) -> bool:
        """Whether it only gives a name its value. A check's own spec hash says if the check uses that name."""
        if isinstance(unit.node, ast.Import | ast.ImportFrom):
            top = (getattr(unit.node, "module", None) or unit.node.names[0].name).partition(".")[0]
            is_loaded = (
                getattr(unit.node, "level", 0) or top in sys.stdlib_module_names or top in self.around.imported[0]
            )
            return bool(is_loaded) and self._imports_alike
        if unit.is_a_test:
            return True
        if isinstance(unit.node, Function | ast.ClassDef):
            return not (unit.has_own_decorator or getattr(unit.node, "bases", None))
        return unit.only_binds and not any(isinstance(node, ast.Call) for node in ast.walk(unit.node))

    @functools.cached_property
    def _imports_alike(self) -> bool:
        """Whether both trees import the same modules of the project, in the same order."""
        paths = self.around.parent.entries | self.around.patch.entries
        own = {part.removesuffix(".py") for path in paths if path.endswith(".py") for part in path.split("/")}
        own -= {*sys.stdlib_module_names, "hypothesis", "numpy", "pytest", "conftest"}

        def of_the_project(names: list[str]) -> list[str]:
            is_test = self.around.layout.is_test_module
            return [
                name for name in names if name.partition(".")[0] in own and not is_test(f"{name.rpartition('.')[2]}.py")
            ]

        return of_the_project(self.around.imported[0]) == of_the_project(self.around.imported[1])

    def reach_of(
        self, check: str, module: str, kind: CheckKind, own: Trace, earlier: Trace, also_ran: Collection[str] = ()
    ) -> Reach:
        """`earlier` is what its process had met before it. `also_ran` is what it ran in the user's own run."""
        ran = [edit.id for edit in self.edits if self._was_run(edit, own) or edit.id in also_ran]
        met = self.met_in(own) | self.met_in(earlier) | self._met_by_all
        near = {module, *own.functions}
        met |= {edit.id for edit in self.edits if edit.path in near and self._is_beside_a_test(edit, kind)}
        reached = [edit.id for edit in self.edits if edit.id in met and edit.id not in ran]
        self._reached.update(ran, reached)
        code = self._digest(own, {*ran, *reached}) if kind != "test" and (ran or reached) else ""
        return Reach(check=check, kind=kind, ran=ran, reached=reached, code=code)

    @functools.cached_property
    def _met_by_all(self) -> set[str]:
        """Such as a helper of a test module that ran as the module was collected."""
        return {edit.id for edit in self.edits if self._was_run(edit, Trace(functions=self.collection.functions))}

    def _is_beside_a_test(self, edit: Edit, kind: CheckKind) -> bool:
        """Whether it changes a helper or a constant of a test module. The functions of those are not watched."""
        if edit.is_file or not self.around.layout.is_test_module(edit.path):
            return edit.is_file and kind == "test" and not edit.path.endswith(".py")
        return not all(unit.is_a_test or unit.is_docstring for unit in (*edit.old, *edit.new))

    def _digest(self, trace: Trace, reached: set[str]) -> str:
        """A ticket holds for as long as this stays the same."""
        functions = set(self.index.functions_in(trace))
        words = {word for unit in functions for word in unit.words}
        statements = (unit for path in trace.functions for unit in self.index.units(path) if unit.kind == "statement")
        units = functions | {unit for unit in statements if not words.isdisjoint(unit.binds)}
        edits = [edit for edit in self.edits if edit.id in reached]
        paths = sorted(trace.files | {edit.path for edit in edits if edit.is_file})
        files = [(path, self.around.parent.entries.get(path), self.around.patch.entries.get(path)) for path in paths]
        changed = [(edit.id, [[unit.texts[:2] for unit in side] for side in (edit.old, edit.new)]) for edit in edits]
        return digest(ascii([sorted((unit.id, unit.texts[:2]) for unit in units), changed, files]))

    def changes(self, run_by_tests: set[str], for_every_test: set[str]) -> Iterator[Change]:
        """Yields the record's list, once every check has been asked about. Text that nothing reads is no change."""
        for edit in self.edits:
            is_text = edit.path.endswith(".py") if edit.is_file else not edit.changes_code
            if edit.id in self._reached or edit.id in run_by_tests or not is_text:
                yield Change(
                    id=edit.id,
                    kind="statement" if is_text and not edit.is_file else _kind_of(edit),
                    line=edit.new[0].lines[0] if edit.new else None,
                    in_spec=self.around.layout.is_spec(edit.path),
                    at_import=edit.is_function and self._was_run(edit, self.collection),
                    for_every_test=edit.id in for_every_test,
                )


def _may_read_its_members(owner: Unit) -> bool:
    """Whether a base, a metaclass or a decorator gets to see what the class defines, as `Protocol` does."""
    return any(getattr(owner.node, part, None) for part in ("bases", "keywords", "decorator_list"))


def _kind_of(edit: Edit) -> ChangeKind:
    if not edit.is_file:
        return "removed" if not edit.new else "function" if edit.is_function else "statement"
    if roles.is_native_source(edit.path) or roles.is_native_product(edit.path):
        return "native"
    return "dependency" if edit.dependency else "file"
