"""A record in memory, with its lines sorted by what they are about. Nothing here depends on the order of the lines.

A *case* is one benchmark with one set of parameters, and an *observation* is one timed batch of its calls. Only the
observations of the *confirmatory* phase enter a verdict, and not the *exploratory* ones (`events/measurements.py`).
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec import structs

from . import events
from .events import TIMED_STATUSES, Benchmark, Case, CaseEvent, Event, Observation

E = TypeVar("E", bound=Event)

_INTERNED_FIELDS: dict[type, tuple[str, ...]] = {
    Observation: ("case", "implementation", "artifact_version", "batch_sink"),
    events.Property: ("property_id",),
}
"""These fields repeat from line to line. Interning them keeps a record of a million lines to one copy of each text."""


class _LinesByType:
    """A collection of lines, from which those of one type can be taken."""

    def __init__(self) -> None:
        self._lines_by_type: dict[type, list[Event]] = defaultdict(list)

    def add(self, event: Event) -> None:
        self._lines_by_type[type(event)].append(event)

    def all(self, kind: type[E]) -> list[E]:
        """Returns the lines of exactly this type, in the order in which they were added. The list is not a copy."""
        return self._lines_by_type.get(kind, [])  # type: ignore[return-value]

    def one(self, kind: type[E]) -> E | None:
        """Returns the first line of this type, or None if there is none."""
        lines = self.all(kind)
        return lines[0] if lines else None


class CaseRecord(_LinesByType):
    """The lines of one benchmark."""

    def __init__(self, case_id: str, lines: Iterable[Event] = ()) -> None:
        super().__init__()
        self.id = case_id
        for line in lines:
            self.add(line)

    @property
    def description(self) -> Case:
        """The benchmark's `case` line. A file from another harness may lack it, so it is then made from the others."""
        case_line = self.one(Case)
        if case_line is not None:
            return case_line
        names = [line.implementation for line in self.all(Observation)]
        names += [line.implementation for line in self.all(events.ValidationFailure)]
        distinct_names = list(dict.fromkeys(names))
        return Case(case=self.id, implementations=distinct_names)

    @property
    def status(self) -> events.BenchmarkStatus | None:
        """How the benchmark ended, or None if it has no closing line."""
        closing_line = self.one(Benchmark)
        return closing_line.status if closing_line else None

    @property
    def stopped(self) -> events.StopReason | None:
        """Why the benchmark was timed in no more fresh processes, if its closing line tells."""
        closing_line = self.one(Benchmark)
        return closing_line.stopped if closing_line else None

    @property
    def wrong(self) -> set[str]:
        """The names of the implementations that failed their validation."""
        return {failure.implementation for failure in self.all(events.ValidationFailure)}

    def declared(self, status: events.ValidationStatus) -> set[str]:
        """Returns the names of the implementations that have this validation status on some dataset."""
        return {line.implementation for line in self.all(events.Validation) if line.status == status}

    def times(self, phase: str = "confirmatory") -> dict[str, list[Observation]]:
        """Returns the observations of one phase that may become a number, by implementation.

        A benchmark that failed has none, and neither has an implementation that gave a wrong result.
        """
        if self.status is not None and self.status not in TIMED_STATUSES:
            return {}
        wrong = self.wrong
        usable = defaultdict(list)
        for line in self.all(Observation):
            if line.phase == phase and line.usable and line.implementation not in wrong:
                usable[line.implementation].append(line)
        return dict(usable)

    def times_alone(self) -> dict[str, list[Observation]]:
        """Returns the observations from which to show each implementation's time. Verdicts use `times`.

        Calls that ran at once on one core also shared its caches. So the first choice is the confirmatory calls that
        had the core to themselves, the second the exploratory ones, and only the last those that shared it.
        """
        exploratory = self.times("exploratory")
        to_show = {}
        for implementation, confirmatory in self.times().items():
            alone = [line for line in confirmatory if not line.at_once]
            to_show[implementation] = alone or exploratory.get(implementation, confirmatory)
        return to_show


@dataclass
class Record:
    """All lines of one record. It may hold several runs, as when the files of shards were joined."""

    source: str = ""
    """The name of the file that it was read from."""
    digest: str = ""
    """A digest of the lines that were read."""
    problems: list[str] = field(default_factory=list)
    """Why lines could not be read, each with its file and line number."""
    torn_tail: bool = False
    """The only problem is a last line that was cut short, as a killed run leaves it."""
    counts: Counter[str] = field(default_factory=Counter)
    """The number of lines of each type, also of the types that are not kept."""
    cases: dict[str, CaseRecord] = field(default_factory=dict)
    """The lines of each benchmark, by its id."""
    lines: _LinesByType = field(default_factory=_LinesByType)
    """The lines that belong to no benchmark."""

    def emit(self, event: Event) -> None:
        """Adds one line. A `started` line is only counted."""
        self.counts[event.type] += 1
        for name in _INTERNED_FIELDS.get(type(event), ()):
            structs.force_setattr(event, name, sys.intern(getattr(event, name)))
        if isinstance(event, CaseEvent):
            if event.case not in self.cases:
                self.cases[event.case] = CaseRecord(event.case)
            self.cases[event.case].add(event)
        elif not isinstance(event, events.Started):
            self.lines.add(event)

    @property
    def runs(self) -> list[events.Run]:
        """The header of each run, completed by its `plan` line, in the order of the shards."""
        late_fields_by_run = {line.run_id: structs.asdict(line) for line in self.lines.all(events.Planning)}
        headers = []
        for header in self.lines.all(events.Run):
            late_fields = late_fields_by_run.get(header.run_id, {})
            headers.append(structs.replace(header, **late_fields))
        return sorted(headers, key=lambda header: (header.shard.index, header.run_id))

    @property
    def partial(self) -> bool:
        """Whether a line could not be read, or some run did not get to its end."""
        if self.problems:
            return True
        complete_runs = [summary for summary in self.lines.all(events.Summary) if summary.complete]
        expected_runs = max(1, len(self.runs))
        return len(complete_runs) < expected_runs
