"""What a record says about being right: outcomes and failures of implementations, and properties by seed."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec import Struct

from pytest_maremark.record import events
from pytest_maremark.record.contents import Record

MAX_GRID_PROPERTIES = 500
MAX_GRID_SEEDS = 32


class Differential(Struct, kw_only=True):
    outcomes: dict[str, dict[str, int]]
    """By implementation, how many datasets came to each outcome."""
    failures: list[events.ValidationFailure]
    excluded: int
    """Invalid observations and discarded batches, which no plot shows."""


class WitnessClass(Struct, kw_only=True):
    letter: str
    witness: str
    failure: events.Failure | None


class PropertyRow(Struct, kw_only=True):
    id: str
    seeds: list[int]
    """At most `MAX_GRID_SEEDS`, with the failing ones kept first."""
    cells: dict[str, list[str]]
    """By side: `pass`, `skipped`, `xfailed`, `absent`, or a failure's letter."""
    counts: dict[str, dict[str, int]]
    witnesses: list[WitnessClass]


class Properties(Struct, kw_only=True):
    count: int
    failing: int
    skipped: int = 0
    """Those that ran on no seed."""
    rows: list[PropertyRow]


def differential(record: Record, excluded: int) -> Differential:
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    failures = []
    for case in record.cases.values():
        found = {(line.implementation, line.dataset_id): _outcome(line) for line in case.all(events.Validation)}
        for failure in case.all(events.ValidationFailure):
            failures.append(failure)
            wrong_value = failure.actual_kind in ("value", "flagged")
            found[failure.implementation, failure.dataset_id] = "wrong" if wrong_value else failure.actual_kind
        for (name, _), outcome in found.items():
            outcomes[name][outcome] += 1
    return Differential(
        outcomes={name: dict(counts) for name, counts in outcomes.items()}, failures=failures, excluded=excluded
    )


def _outcome(line: events.Validation) -> str:
    if line.status == "valid":
        return "flagged" if line.actual_kind == "flagged" else "valid"
    if line.status == "invalid":
        return "wrong" if line.actual_kind in ("value", "flagged") else line.actual_kind
    return line.status


Line = events.Property | events.Skip


def properties(sides: Mapping[str, Record], renamed: Mapping[str, str]) -> Properties:
    """`renamed` gives the patch's id for a parent's."""
    lines: dict[str, dict[str, dict[int, Line]]] = defaultdict(lambda: {side: {} for side in sides})
    failing = set()
    for side, record in sides.items():
        own: list[Line] = [*record.lines.all(events.Property), *record.lines.all(events.Skip)]
        for line in own:
            name = renamed.get(line.property_id, line.property_id) if side == "parent" else line.property_id
            lines[name][side][line.seed] = line
            if _failed(line):
                failing.add(name)
    shown = sorted(lines, key=lambda name: (name not in failing, name))[:MAX_GRID_PROPERTIES]
    skipped = sum(
        all(isinstance(line, events.Skip) for seeds in one.values() for line in seeds.values())
        for one in lines.values()
    )
    rows = [_row(name, lines[name]) for name in shown]
    return Properties(count=len(lines), failing=len(failing), skipped=skipped, rows=rows)


def _failed(line: Line | None) -> bool:
    return isinstance(line, events.Property) and line.status != "pass"


def _row(name: str, sides: Mapping[str, Mapping[int, Line]]) -> PropertyRow:
    every = sorted({seed for lines in sides.values() for seed in lines})
    failing_first = sorted(every, key=lambda seed: not any(_failed(lines.get(seed)) for lines in sides.values()))
    seeds = sorted(failing_first[:MAX_GRID_SEEDS])
    classes: dict[str, WitnessClass] = {}

    def cell(line: Line | None) -> str:
        if not isinstance(line, events.Property):
            return line.kind if line else "absent"
        if not _failed(line):
            return "pass"
        witness = line.witness or line.status
        letter = chr(ord("A") + len(classes) % 26) + "'" * (len(classes) // 26)
        return classes.setdefault(witness, WitnessClass(letter=letter, witness=witness, failure=line.failure)).letter

    return PropertyRow(
        id=name,
        seeds=seeds,
        cells={side: [cell(lines.get(seed)) for seed in seeds] for side, lines in sides.items()},
        counts={
            side: {
                "seeds": sum(isinstance(line, events.Property) for line in lines.values()),
                "fail": sum(map(_failed, lines.values())),
            }
            for side, lines in sides.items()
        },
        witnesses=list(classes.values()),
    )
