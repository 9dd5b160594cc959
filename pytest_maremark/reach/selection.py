"""From the edits and the first pass's traces to the lines of the record: each change, and what each check reaches."""

import functools
import posixpath
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..record.events import Change, ChangeKind, CheckKind, Reach
from ..record.text import digest
from ..trees import identity
from ..trees.checkouts import Checkout
from ..trees.identity import PROSE
from ..trees.locks.reading import only_pins
from ..trees.native import is_native_product
from .changes import Edit
from .names import Names
from .spread import Graph, Spread, reads_any, spread_of, touches
from .tracing import Trace

MAX_FOLLOWED_EDITS = 500
"""In imported modules, or ten times as many in all. A larger patch is taken to reach everything."""


@dataclass
class Surroundings:
    """What the edits' own text does not tell."""

    parent: Checkout
    patch: Checkout
    is_spec: Callable[[str], bool]
    changed_configuration: set[str]
    has_build: bool
    modules_on_one_side: set[str]
    """Imported by one tree's collection alone."""


class Selection:
    """Follows each edit once, and then answers for each check."""

    def __init__(
        self,
        edits: Sequence[Edit],
        names: Names,
        statements: Mapping[str, Trace],
        paths: set[str],
        around: Surroundings,
    ) -> None:
        """`paths` are the modules in which some check ran code."""
        self.around, self.edits = around, edits
        self._names, self._statements, self._paths = names, statements, paths
        self._edited = {edit.path for edit in edits if not edit.is_file}
        self._reached: set[str] = set()

    @functools.cached_property
    def graph(self) -> Graph:
        """Made only once a check is asked about, since it reads every module that was imported."""
        return Graph(self._names, self._statements, [*self._paths, *(edit.path for edit in self.edits if edit.new)])

    @functools.cached_property
    def _uncertain(self) -> bool:
        return any(trace.unknown for trace in self.graph.traces.values())

    @functools.cached_property
    def _too_many(self) -> bool:
        of_code = [edit.path for edit in self.edits if not edit.is_file]
        in_use = sum(path in self.graph.imported for path in of_code)
        return in_use > MAX_FOLLOWED_EDITS or len(of_code) > 10 * MAX_FOLLOWED_EDITS

    @functools.cached_property
    def _spreads(self) -> list[tuple[Edit, Spread]]:
        return [(edit, self._spread(edit)) for edit in self.edits]

    def _spread(self, edit: Edit) -> Spread:
        if edit.dependency:  # whatever imported it may have passed it on
            return Spread(everywhere=edit.dependency.is_laid)
        if self._is_beyond_following(edit):
            return Spread(everywhere=True)
        return spread_of(edit, self.graph)

    def _is_beyond_following(self, edit: Edit) -> bool:
        around, path = self.around, edit.path
        if edit.is_file:
            if path.endswith(".py") or PROSE.fullmatch(path) or only_pins(path):
                return identity.is_native_source(path)
            is_built = around.has_build and not around.is_spec(path)
            known = self._kind(edit) != "file" or path in around.changed_configuration
            return known or is_built or self._uncertain or (around.patch.folder / path).is_dir()
        if not edit.aspects & {"header", "body"}:
            return False
        units = [*edit.old, *edit.new]
        folder, stem = around.patch.folder / posixpath.dirname(path), posixpath.basename(path).removesuffix("py")
        is_compiled = any(is_native_product(file.name) for file in folder.glob(f"{stem}*"))
        is_generator = around.has_build and path not in self.graph.imported and not around.is_spec(path)
        read_by_c = any(re.search(rf'"{re.escape(name)}"', self._native_text) for one in units for name in one.binds)
        imports_more = any(unit.kind == "import" for unit in units) and bool(self._foreign_modules)
        cannot_tell = self._too_many or self._uncertain
        return cannot_tell or is_compiled or is_generator or read_by_c or imports_more

    @functools.cached_property
    def _foreign_modules(self) -> set[str]:
        """Those whose statements are no edits, although only one side runs them."""
        return {
            name
            for name in self.around.modules_on_one_side
            if name.partition(".")[0] not in sys.stdlib_module_names
            if not self._is_added_or_removed(name)
        }

    def _is_added_or_removed(self, module: str) -> bool:
        tails = [f"/{module.replace('.', '/')}{ending}" for ending in (".py", "/__init__.py")]
        one_sided = self.around.parent.entries.keys() ^ self.around.patch.entries.keys()
        return any(f"/{path}".endswith(tail) for tail in tails for path in one_sided)

    @functools.cached_property
    def _native_text(self) -> str:
        files = (
            self.around.patch.folder / path for path in self.around.patch.entries if identity.is_native_source(path)
        )
        return "".join(file.read_text("latin-1") for file in files if file.is_file() and file.suffix != ".py")

    def _kind(self, edit: Edit) -> ChangeKind:
        if not edit.is_file:
            return "removed" if not edit.new else "function" if edit.is_function else "statement"
        if identity.is_native_source(edit.path) or is_native_product(edit.path):
            return "native"
        return "dependency" if edit.dependency else "file"

    def reach_of(self, check: str, kind: CheckKind, trace: Trace, also_ran: Collection[str] = ()) -> Reach:
        """`also_ran` are the changes that it ran in the user's own run."""
        units = self.graph.units_in(trace, whole_modules=True)
        ran, reached = [], []
        for edit, spread in self._spreads:
            if edit.dependency:
                is_seen = may_matter = False
            elif edit.is_file:
                is_seen = touches(trace, edit.path)
                is_code = edit.path.endswith(".py") and edit.path in self._edited
                may_matter = trace.unknown and not (PROSE.fullmatch(edit.path) or only_pins(edit.path) or is_code)
            else:
                is_seen = (
                    not units.isdisjoint(edit.new) if edit.aspects & {"header", "body"} else reads_any(trace, edit)
                )
                may_matter = trace.unknown
            if is_seen or edit.id in also_ran:
                ran.append(edit.id)
            elif may_matter or spread.everywhere or not units.isdisjoint(spread.units):
                reached.append(edit.id)
        self._reached.update(ran, reached)
        code = self._digest(trace, {*ran, *reached}) if kind != "test" and (ran or reached) else ""
        return Reach(check=check, kind=kind, ran=ran, reached=reached, code=code)

    def _digest(self, trace: Trace, reached: set[str]) -> str:
        names, units = self.graph.names, self.graph.units_in(trace)
        symbols = {symbol for unit in units for symbol in names.in_body(unit).symbols if symbol.module}
        named = {
            unit for path, name in symbols for unit in names.binders(path).get(name, ()) if unit.kind == "statement"
        }
        edits = [edit for edit, _ in self._spreads if edit.id in reached]
        paths = sorted(trace.files | {edit.path for edit in edits if edit.is_file})
        files = [(path, self.around.parent.entries.get(path), self.around.patch.entries.get(path)) for path in paths]
        changed = [(edit.id, [[one.texts[:2] for one in side] for side in (edit.old, edit.new)]) for edit in edits]
        return digest(ascii([sorted((one.id, one.texts[:2]) for one in units | named), changed, files]))

    def changes(self, run_by_tests: set[str], for_every_test: set[str]) -> Iterator[Change]:
        """Once every check has been asked about. Text that nothing reads is no change."""
        for edit in self.edits:
            is_text = edit.path.endswith(".py") if edit.is_file else not edit.aspects & {"header", "body"}
            if edit.id in self._reached or edit.id in run_by_tests or not is_text:
                yield Change(
                    id=edit.id,
                    kind="statement" if is_text and not edit.is_file else self._kind(edit),
                    line=edit.new[0].lines[0] if edit.new else None,
                    in_spec=self.around.is_spec(edit.path),
                    at_import=bool(self._statements) and any(self.graph.run_by.get(unit) for unit in edit.new),
                    for_every_test=edit.id in for_every_test,
                )


def functions_in(trace: Trace, names: Names) -> set[str]:
    """Without those that keep a cache, since whether they run depends on what ran before."""
    return {
        unit.id
        for path, lines in trace.functions.items()
        for unit in names.units(path)
        if unit.kind == "function" and unit.lines[0] in lines and "cache" not in unit.texts.header
    }
