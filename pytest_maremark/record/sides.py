"""One record as one side of the gate: its shards joined, and its lines grouped by property."""

import posixpath
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .contents import Record
from .events import (
    Drawn,
    Failure,
    Planned,
    PlannedBenchmark,
    PlannedProperty,
    Property,
    Reach,
    Run,
    Side,
    Skip,
    Test,
    Unaffected,
)
from .text import clip


@dataclass(slots=True)
class PropertyRun:
    plan: PlannedProperty
    seeds: tuple[int, ...] = ()
    """Planned, over all shards."""
    results: list[Property] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    drawn: list[Drawn] = field(default_factory=list)

    @property
    def failures(self) -> list[Property]:
        return sorted((line for line in self.results if line.status == "fail"), key=lambda line: line.seed)

    @property
    def witnesses(self) -> set[str]:
        return {witness for line in self.failures for witness in witnesses_of(line)}


def witnesses_of(line: Property | Test) -> set[str]:
    return {line.witness or "", *(line.failure.other_witnesses if line.failure else ())}


class RecordedSide:
    """One record, as the scorer reads it."""

    def __init__(self, name: Side, record: Record) -> None:
        self.name = name
        self.record = record
        self.runs = record.runs
        self.properties: dict[str, PropertyRun] = {}
        self.benchmarks: dict[str, PlannedBenchmark] = {}
        self.unplanned: set[str] = set()
        self.tests = {name for run in self.runs for name in run.plan.tests}
        self.unaffected = {line.check for line in record.lines.all(Unaffected)}
        self.reaches = {line.check: line for line in record.lines.all(Reach)}
        for run in self.runs:
            self.benchmarks.update((planned.id, planned) for planned in run.plan.benchmarks)
            for planned in run.plan.properties:
                entry = self.properties.setdefault(planned.id, PropertyRun(planned))
                entry.seeds += run.seeds if planned.seeds is None else planned.seeds
        lines: list[Property | Skip] = [*record.lines.all(Property), *record.lines.all(Skip)]
        for line in lines:
            if line.property_id not in self.properties:
                self.unplanned.add(line.property_id)
            elif isinstance(line, Property):
                self.properties[line.property_id].results.append(line)
            else:
                self.properties[line.property_id].skips.append(line)
        for drawn in record.lines.all(Drawn):
            if drawn.property_id in self.properties:
                self.properties[drawn.property_id].drawn.append(drawn)

    def reaches_a_change(self, check: str) -> bool:
        return check in self.reaches

    @property
    def checks(self) -> list[Planned]:
        return [*self.benchmarks.values(), *(run.plan for run in self.properties.values())]

    @property
    def header(self) -> Run:
        return self.runs[0]


def renames(parent: Iterable[Planned], patch: Iterable[Planned]) -> Mapping[str, str]:
    """For each check that was only renamed or moved, its id on the parent."""
    before, after = ({planned.id: planned for planned in side} for side in (parent, patch))

    def identity(planned: Planned) -> tuple[object, ...]:
        return type(planned), planned.spec_hash, planned.id.partition("::")[2].partition("[")[2]

    gone = defaultdict(list)
    for old in sorted(before.keys() - after.keys(), reverse=True):
        gone[identity(before[old])].append(old)
    return {
        new: candidates.pop()
        for new in sorted(after.keys() - before.keys())
        if (candidates := gone[identity(after[new])])
    }


def command_to_judge(parent: RecordedSide, patch: RecordedSide, checks: Iterable[str], *options: str) -> str:
    """Returns the command that runs the gate again on these checks alone, or nothing outside git."""
    if not (parent.header.tree.revision and (rerun := patch.header.rerun)):
        return ""
    parts = (check.partition("::") for check in checks)
    ids = [posixpath.normpath(posixpath.join(rerun.root, path)) + separator + name for path, separator, name in parts]
    return shlex.join(
        ["pytest", f"--maremark-against={parent.header.tree.revision[:12]}", *options, *ids, *rerun.options]
    )


def in_words(witness: str, failure: Failure | None) -> str:
    if failure is None or not failure.message:
        return witness
    kind = witness.partition("#")[0]
    # An assertion's message is mostly its inputs; any other names the cause.
    cause = "" if kind == "AssertionError" and failure.where else failure.message.partition(": ")[2].partition("\n")[0]
    return (f"{kind} at {failure.where}" if failure.where else witness if kind == "Crash" else kind) + (
        f" ({clip(cause, 80)})" if cause else ""
    )


def credit(cause: str) -> str:
    return f"it passes here, and fails on the parent's code: {clip(cause, 120)}"
