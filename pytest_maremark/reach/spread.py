"""Which units one edit can affect. Whatever cannot be followed affects everything.

Two things spread from an edit. A *value* may differ once the modules are imported, which spreads to all that is made
from it. And a function may be *called*, on some later call or seed, by whatever names it.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from ..trees.identity import PROSE
from ..trees.locks.reading import only_pins
from .changes import Edit
from .names import EVERY_NAME, THE_IMPORT, Names, Symbol, aliases, is_literal
from .tracing import OUTSIDE_ANY_STATEMENT, WHOLE_MODULE, Readable, Trace
from .units import Unit


class Graph:
    """The patch's modules that were imported, or could be, and what each statement ran as it was imported."""

    def __init__(self, names: Names, statements: Mapping[str, Trace], paths: Iterable[str]) -> None:
        self.names = names
        self.imported = {place.rpartition(":")[0] for place in statements}
        self.units = [unit for path in names.with_imports([*self.imported, *paths]) for unit in names.units(path)]
        self.at_import: dict[Symbol, list[Unit]] = defaultdict(list)
        self.in_body: dict[Symbol, list[Unit]] = defaultdict(list)
        self._by_line: dict[tuple[str, int], list[Unit]] = defaultdict(list)
        for unit in self.units:
            for users, uses in ((self.at_import, names.at_import(unit)), (self.in_body, names.in_body(unit))):
                for symbol in uses.symbols:
                    users[symbol].append(unit)
            for line in unit.lines[:1] if unit.kind == "class" else unit.lines:
                self._by_line[unit.path, line].append(unit)
        members = (unit for unit in self.units if unit.owner and unit.kind == "statement" and not is_literal(unit.node))
        self.class_data = {Symbol("", name) for unit in members for name in unit.binds}
        self.traces: dict[Unit | None, Trace] = defaultdict(Trace)
        """By statement. None stands for hooks and for whatever else runs outside every check."""
        for place, trace in statements.items():
            path, _, number = place.rpartition(":")
            if place == OUTSIDE_ANY_STATEMENT or int(number) != WHOLE_MODULE:
                for statement in self._statements_at(path, int(number or 0)):
                    self.traces[statement].add(trace)
            if trace.reads:
                for unit in names.units(path):
                    self.traces[unit].reads.update(trace.reads if names.at_import(unit).reads_text else ())
        self.ran: dict[Unit | None, set[Unit]] = {one: self.units_in(trace) for one, trace in self.traces.items()}
        self.run_by: dict[Unit, list[Unit | None]] = defaultdict(list)
        for statement, ran in self.ran.items():
            for unit in ran:
                self.run_by[unit].append(statement)

    def _statements_at(self, path: str, line: int) -> list[Unit | None]:
        found: list[Unit | None] = [one for one in self.names.units(path) if one.owner is None and line in one.lines]
        # Else it is the condition of an `if`, which decides about all below it.
        found = found or [one for one in self.names.units(path) if one.guards and one.owner is None]
        return found or [None]

    def units_in(self, trace: Trace, *, whole_modules: bool = False) -> set[Unit]:
        found: set[Unit] = set()
        for path, lines in trace.functions.items():
            found.update(unit for line in lines for unit in self._by_line.get((path, line), ()))
            if whole_modules and WHOLE_MODULE in lines:
                found.update(unit for unit in self.names.units(path) if unit.kind != "function")
        return found


@dataclass
class Spread:
    units: set[Unit] = field(default_factory=set)
    everywhere: bool = False


def spread_of(edit: Edit, graph: Graph) -> Spread:
    walk = _Walk(graph)
    if edit.is_file:
        walk.from_file(edit.path)
    elif edit.aspects & {"header", "body"}:
        walk.from_code(edit)
    else:
        walk.from_text(edit)
    while walk.pending and not walk.spread.everywhere:
        walk.pending.pop()()
    return walk.spread


class _Walk:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.names = graph, graph.names
        self.spread = Spread()
        self.pending: list[Callable[[], None]] = []
        self._seen: set[tuple[str, object]] = set()

    def _then(self, step: Callable[..., None], subjects: Iterable[object]) -> None:
        for subject in subjects:
            if (step.__name__, subject) not in self._seen:
                self._seen.add((step.__name__, subject))
                self.pending.append(lambda subject=subject: step(subject))  # type: ignore[misc]

    def from_file(self, path: str) -> None:
        opened = [one for one, trace in self.graph.traces.items() if touches(trace, path)]
        self._then(self._runs_differently, opened)
        if path.endswith(".py"):
            return
        # Native code may open it unseen, and a later call may open it at all.
        *folders, name = path.split("/")
        stem, suffix = posixpath.splitext(name)
        words = (
            {name}
            if PROSE.fullmatch(path) or only_pins(path)
            else {name, stem, *folders[-1:], *([f"*{suffix}", suffix] if suffix else ())}
        )

        def is_named(strings: set[str]) -> bool:
            return any(not words.isdisjoint(re.split(r"[/\\]|\{.*?\}", one)) for one in strings if len(one) < 300)

        self._then(self._behaves, (one for one in self.graph.units if is_named(self.names.in_body(one).strings)))
        named_at_import = [one for one in self.graph.units if is_named(self.names.at_import(one).strings)]
        self._then(self._differs, (symbol for one in named_at_import for symbol in self.names.bound_by(one)))
        self._then(self._may_hold, named_at_import)

    def from_code(self, edit: Edit) -> None:
        if edit.path not in self.graph.imported and not any(one.path == edit.path for one in self.graph.units):
            return
        is_redefined = "header" in edit.aspects or not (edit.old and edit.new)
        self._then(self._behaves, edit.new)
        if is_redefined:
            self._then(self._runs_differently, edit.new)
            self._then(self._callable, [Symbol(edit.path, THE_IMPORT)])
        still_called = {one for unit in edit.new for one in self._calls(unit)}
        ran_at_import = any(self.graph.run_by.get(unit) for unit in edit.new)
        for unit in edit.old:
            # What it did on the parent was not traced, so it must be plain from its text.
            uses = [self.names.at_import(unit)] if is_redefined else []
            uses += [self.names.in_body(unit)] if ran_at_import else []
            lost = any(one.impure or one.called - still_called for one in uses)
            is_hook = unit.name.startswith("pytest_") and not edit.new
            effects = is_redefined and (not unit.only_binds or (unit.has_own_decorator and not edit.new))
            self.spread.everywhere |= edit.path in self.graph.imported and (lost or is_hook or effects)
            self._then(
                self._differs, (one for some in uses for one in some.symbols if self.names.is_data(one) and some.called)
            )
            if is_redefined:
                self._then(self._differs, self.names.bound_by(unit))
            if unit.owner and not edit.new:  # such as an override, whose callers need not name it
                self._then(self._differs, self.names.bound_by(unit.owner))

    def _calls(self, unit: Unit) -> set[Symbol]:
        return self.names.at_import(unit).called | self.names.in_body(unit).called

    def from_text(self, edit: Edit) -> None:
        """A docstring or an annotation matters to a statement that reads such things, and has this one at hand."""
        units = [*edit.old, *edit.new]
        symbols = {one for unit in units for bound in self.names.bound_by(unit.owner or unit) for one in aliases(bound)}
        symbols.add(Symbol(edit.path, EVERY_NAME))
        for statement, trace in self.graph.traces.items():
            if statement and statement.kind != "import" and reads_any(trace, edit):
                at_hand = statement.path == edit.path or not symbols.isdisjoint(self.names.at_import(statement).symbols)
                self._then(self._runs_differently, [statement] if at_hand else [])

    def _behaves(self, unit: Unit) -> None:
        """When it is called, it does something else."""
        self._then(self._runs_differently, self.graph.run_by.get(unit, ()))
        self._then(self._may_call, [unit])

    def _runs_differently(self, statement: Unit | None) -> None:
        if statement is None:
            self.spread.everywhere = True
            return
        ran = self.graph.ran.get(statement, set())
        uses = [self.names.at_import(statement), *(self.names.in_body(unit) for unit in ran)]
        is_inert = statement.only_binds and not any(one.impure for one in uses)
        self.spread.everywhere |= statement.path in self.graph.imported and not is_inert
        self._then(self._differs, self.names.bound_by(statement) | self._data_of(statement))
        self._then(self._behaves, [statement])
        # A class is made from its members. A method that no decorator sees is only looked up by its name.
        if statement.owner and (statement.kind != "function" or statement.has_own_decorator):
            self._then(self._runs_differently, [statement.owner])

    def _data_of(self, statement: Unit) -> set[Symbol]:
        """What it, and the functions that it ran, may have changed or handed something to."""
        ran = [unit for unit in self.graph.ran.get(statement, ()) if unit.kind == "function"]
        own = self.names.at_import(statement)
        uses = [self.names.in_body(unit) for unit in ran]
        calls_a_method = any(not symbol.module for symbol in own.symbols)
        uses += [own] if ran or calls_a_method or not statement.only_binds else []
        found = {symbol for one in uses for symbol in one.symbols}
        stored = {one for one in found if one in self.graph.class_data}
        return stored | set(filter(self.names.is_data, found))

    def _differs(self, symbol: Symbol) -> None:
        for alias in aliases(symbol):
            self._then(self._runs_differently, self.graph.at_import.get(alias, ()))
            self._then(self._behaves, self.graph.in_body.get(alias, ()))

    def _may_call(self, unit: Unit) -> None:
        self.spread.units.add(unit)
        self._then(self._callable, self.names.bound_by(unit))

    def _callable(self, symbol: Symbol) -> None:
        for alias in aliases(symbol) if symbol.name != THE_IMPORT else [symbol]:
            self._then(self._may_call, self.graph.in_body.get(alias, ()))
            self._then(self._may_hold, self.graph.at_import.get(alias, ()))

    def _may_hold(self, statement: Unit) -> None:
        """It may have put the function into a table or a registry."""
        self._then(self._may_call, [statement])
        self._then(self._callable, self._data_of(statement))


def touches(trace: Trace, path: str) -> bool:
    return path in trace.files or (not path.endswith(".py") and (posixpath.dirname(path) or ".") in trace.folders)


def reads_any(trace: Trace, edit: Edit) -> bool:
    readable: tuple[Readable, ...] = ("docs", "annotations")
    return any(kind in trace.reads and kind in edit.aspects for kind in readable)
