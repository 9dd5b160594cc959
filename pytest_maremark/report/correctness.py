"""What a record says about being right: outcomes and failures of implementations, and properties by seed.

The structs here are part of the JSON report.

An implementation's *outcome* is how its result fared on one *dataset*, which is one input of a benchmark. A *witness*
tells one failure of a property from another (`runner/items/witness.py`).
"""

import string
from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec import Struct

from pytest_maremark.record import events
from pytest_maremark.record.contents import CaseRecord, Record

# The most properties that get a grid of seeds, so that a report's size is bounded. Failing ones come first.
_MAX_GRID_PROPERTIES = 500
# The most seeds in one grid, each of which is a column on the page. Failing ones come first.
_MAX_GRID_SEEDS = 32

_SeedLine = events.Property | events.Skip
_LinesBySide = dict[str, dict[int, _SeedLine]]
"""The lines of one property, by side and then by seed."""


class Differential(Struct, kw_only=True):
    """How the implementations of all benchmarks fared when their results were checked."""

    outcomes: dict[str, dict[str, int]]
    """For each implementation, how many datasets came to each outcome."""
    failures: list[events.ValidationFailure]
    excluded: int
    """The number of invalid observations and discarded batches, which no plot shows."""


class WitnessClass(Struct, kw_only=True):
    """One way in which a property fails, with the letter that stands for it in the grid."""

    letter: str
    witness: str
    failure: events.Failure | None


class PropertyRow(Struct, kw_only=True):
    """The grid of one property, which has a cell for each side and seed."""

    id: str
    seeds: list[int]
    """The seeds that the grid shows, which may not be all."""
    cells: dict[str, list[str]]
    """For each side and seed: `pass`, `skipped`, `xfailed`, `absent`, or the letter of a failure."""
    counts: dict[str, dict[str, int]]
    """For each side, how many `seeds` ran, and how many of them `fail`."""
    witnesses: list[WitnessClass]


class Properties(Struct, kw_only=True):
    """How many properties there are, how many of them fail, and their grids."""

    count: int
    failing: int
    skipped: int = 0
    """The number of properties that ran on no seed."""
    rows: list[PropertyRow]


def differential(record: Record, excluded: int) -> Differential:
    """Counts the outcomes of each implementation, and lists the wrong results. `excluded` is only passed on."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    failures = []
    for case in record.cases.values():
        failures += case.all(events.ValidationFailure)
        for (implementation, _dataset), outcome in _outcomes_of(case).items():
            counts[implementation][outcome] += 1
    outcomes = {implementation: dict(counter) for implementation, counter in counts.items()}
    return Differential(outcomes=outcomes, failures=failures, excluded=excluded)


def _outcomes_of(case: CaseRecord) -> dict[tuple[str, int], str]:
    """Returns the outcome for each implementation and dataset. A failure overrules the validation of the same two."""
    outcomes = {}
    for validation in case.all(events.Validation):
        outcomes[validation.implementation, validation.dataset_id] = _outcome_of_validation(validation)
    for failure in case.all(events.ValidationFailure):
        outcomes[failure.implementation, failure.dataset_id] = _outcome_of_failure(failure.actual_kind)
    return outcomes


def _outcome_of_validation(validation: events.Validation) -> str:
    if validation.status == "invalid":
        return _outcome_of_failure(validation.actual_kind)
    if validation.status == "valid" and validation.actual_kind == "flagged":
        return "flagged"
    return validation.status


def _outcome_of_failure(actual_kind: str) -> str:
    """Returns `wrong` for a call that gave a value, and otherwise the way in which it ended, such as `raised`."""
    return "wrong" if actual_kind in ("value", "flagged") else actual_kind


def properties(records: Mapping[str, Record], renamed: Mapping[str, str]) -> Properties:
    """Counts the properties and makes their grids.

    `records` has the record of each side, and `renamed` gives the patch's id for a parent's.
    """
    lines_by_property = _lines_by_property(records, renamed)
    skipped = set()
    for property_id, lines_by_side in lines_by_property.items():
        if all(isinstance(line, events.Skip) for line in _all_lines(lines_by_side)):
            skipped.add(property_id)
    failing = set()
    for side, record in records.items():
        for line in record.lines.all(events.Property):
            if _is_failure(line):
                failing.add(_id_on_the_patch(line, side, renamed))

    failing_first = sorted(lines_by_property, key=lambda property_id: (property_id not in failing, property_id))
    rows = [_grid(property_id, lines_by_property[property_id]) for property_id in failing_first[:_MAX_GRID_PROPERTIES]]
    return Properties(count=len(lines_by_property), failing=len(failing), skipped=len(skipped), rows=rows)


def _lines_by_property(records: Mapping[str, Record], renamed: Mapping[str, str]) -> dict[str, _LinesBySide]:
    lines_by_property: dict[str, _LinesBySide] = defaultdict(lambda: {side: {} for side in records})
    for side, record in records.items():
        lines: list[_SeedLine] = [*record.lines.all(events.Property), *record.lines.all(events.Skip)]
        for line in lines:
            property_id = _id_on_the_patch(line, side, renamed)
            lines_by_property[property_id][side][line.seed] = line
    return lines_by_property


def _id_on_the_patch(line: _SeedLine, side: str, renamed: Mapping[str, str]) -> str:
    if side == "parent":
        return renamed.get(line.property_id, line.property_id)
    return line.property_id


def _all_lines(lines_by_side: _LinesBySide) -> list[_SeedLine]:
    lines: list[_SeedLine] = []
    for lines_by_seed in lines_by_side.values():
        lines += lines_by_seed.values()
    return lines


def _is_failure(line: _SeedLine) -> bool:
    return isinstance(line, events.Property) and line.status != "pass"


def _grid(property_id: str, lines_by_side: _LinesBySide) -> PropertyRow:
    seeds = _seeds_to_show(_all_lines(lines_by_side))
    witness_classes: dict[str, WitnessClass] = {}
    cells = {}
    counts = {}
    for side, lines_by_seed in lines_by_side.items():
        cells[side] = [_cell(lines_by_seed.get(seed), witness_classes) for seed in seeds]
        runs = [line for line in lines_by_seed.values() if isinstance(line, events.Property)]
        failures = [line for line in runs if _is_failure(line)]
        counts[side] = {"seeds": len(runs), "fail": len(failures)}
    return PropertyRow(
        id=property_id, seeds=seeds, cells=cells, counts=counts, witnesses=list(witness_classes.values())
    )


def _seeds_to_show(lines: list[_SeedLine]) -> list[int]:
    """Returns the seeds in their order. If there are too many, those that fail on either side are kept first."""
    every_seed = {line.seed for line in lines}
    failing = {line.seed for line in lines if _is_failure(line)}
    failing_first = sorted(failing) + sorted(every_seed - failing)
    return sorted(failing_first[:_MAX_GRID_SEEDS])


def _cell(line: _SeedLine | None, witness_classes: dict[str, WitnessClass]) -> str:
    """Returns the text of one cell. A failure with a new witness is added to `witness_classes`."""
    if line is None:
        return "absent"
    if isinstance(line, events.Skip):
        return line.kind
    if not _is_failure(line):
        return "pass"
    witness = line.witness or line.status
    if witness not in witness_classes:
        letter = _letter_for(len(witness_classes))
        witness_classes[witness] = WitnessClass(letter=letter, witness=witness, failure=line.failure)
    return witness_classes[witness].letter


def _letter_for(index: int) -> str:
    """Returns A to Z, then A' to Z', and so on."""
    primes, place = divmod(index, len(string.ascii_uppercase))
    return string.ascii_uppercase[place] + "'" * primes
