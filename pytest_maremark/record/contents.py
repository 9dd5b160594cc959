"""A record in memory, sorted by what each line is about. Nothing here depends on the order of lines."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec import structs

from . import events
from .events import TIMED_STATUSES, Benchmark, Case, CaseEvent, Event, Observation

E = TypeVar("E", bound=Event)
_REPEATED_TEXTS: dict[type, tuple[str, ...]] = {
    Observation: ("case", "implementation", "artifact_version", "batch_sink"),
    events.Property: ("property_id",),
}


class _ByType:
    def __init__(self) -> None:
        self._events: dict[type, list[Event]] = defaultdict(list)

    def add(self, event: Event) -> None:
        self._events[type(event)].append(event)

    def all(self, kind: type[E]) -> list[E]:
        return self._events.get(kind, [])  # type: ignore[return-value]

    def one(self, kind: type[E]) -> E | None:
        return next(iter(self.all(kind)), None)


class CaseRecord(_ByType):
    """The lines of one benchmark."""

    def __init__(self, case_id: str, lines: Iterable[Event] = ()) -> None:
        super().__init__()
        self.id = case_id
        for line in lines:
            self.add(line)

    @property
    def description(self) -> Case:
        """The `case` line; for a file from another harness, what the other lines tell."""
        if described := self.one(Case):
            return described
        names = [line.implementation for line in self.all(Observation)]
        names += [line.implementation for line in self.all(events.ValidationFailure)]
        return Case(case=self.id, implementations=list(dict.fromkeys(names)))

    @property
    def status(self) -> events.BenchmarkStatus | None:
        result = self.one(Benchmark)
        return result.status if result else None

    @property
    def stopped(self) -> events.StopReason | None:
        result = self.one(Benchmark)
        return result.stopped if result else None

    @property
    def wrong(self) -> set[str]:
        return {failure.implementation for failure in self.all(events.ValidationFailure)}

    def declared(self, status: events.ValidationStatus) -> set[str]:
        """The implementations that have this validation status on some dataset."""
        return {line.implementation for line in self.all(events.Validation) if line.status == status}

    def times(self, phase: str = "confirmatory") -> dict[str, list[Observation]]:
        """The observations that may become a number, by implementation."""
        if self.status is not None and self.status not in TIMED_STATUSES:
            return {}
        wrong = self.wrong
        usable = defaultdict(list)
        for line in self.all(Observation):
            if line.phase == phase and line.usable and line.implementation not in wrong:
                usable[line.implementation].append(line)
        return dict(usable)

    def times_alone(self) -> dict[str, list[Observation]]:
        """As `times`, but for showing: of calls that had their core to themselves, where there are any."""
        explored = self.times("exploratory")
        return {
            name: [line for line in lines if not line.at_once] or explored.get(name, lines)
            for name, lines in self.times().items()
        }


@dataclass
class Record:
    source: str = ""
    digest: str = ""
    problems: list[str] = field(default_factory=list)
    """Why lines could not be read, each with file and line."""
    torn_tail: bool = False
    """The only problem is a last line that was cut short, as a killed run leaves it."""
    counts: Counter[str] = field(default_factory=Counter)
    cases: dict[str, CaseRecord] = field(default_factory=dict)
    lines: _ByType = field(default_factory=_ByType)
    """The lines that belong to no benchmark."""

    def emit(self, event: Event) -> None:
        self.counts[event.type] += 1
        # Interning keeps a record of a million lines to one copy of each id.
        for name in _REPEATED_TEXTS.get(type(event), ()):
            structs.force_setattr(event, name, sys.intern(getattr(event, name)))
        if isinstance(event, CaseEvent):
            if event.case not in self.cases:
                self.cases[event.case] = CaseRecord(event.case)
            self.cases[event.case].add(event)
        elif not isinstance(event, events.Started):
            self.lines.add(event)

    @property
    def runs(self) -> list[events.Run]:
        """The headers, each completed by its `plan` line."""
        plans = {line.run_id: structs.asdict(line) for line in self.lines.all(events.Planning)}
        runs = (structs.replace(run, **plans.get(run.run_id, {})) for run in self.lines.all(events.Run))
        return sorted(runs, key=lambda run: (run.shard.index, run.run_id))

    @property
    def partial(self) -> bool:
        closed = [summary for summary in self.lines.all(events.Summary) if summary.complete]
        return bool(self.problems) or len(closed) < max(1, len(self.runs))
