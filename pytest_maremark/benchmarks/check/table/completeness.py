"""Whether a record has exactly the benchmark lines that its plan promises.

A *case* is the lines of one benchmark. It must have one *closing line*, which says how its test ended, and one
*observation* for each timed batch of calls. A benchmark is *unaffected* if it reaches no change, and is then not timed.
"""

from collections.abc import Iterator

from pytest_maremark.record import events
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.sides import RecordedSide


def missing_lines(side: RecordedSide) -> Iterator[str]:
    """Yields a sentence for each benchmark whose lines are missing, doubled or unplanned."""
    planned = set(side.benchmarks)
    for benchmark in side.benchmarks.values():
        if benchmark.old_version:
            planned.add(events.old_version_id(benchmark.id))
    expected = planned - side.unaffected

    for name in sorted(expected | side.record.cases.keys()):
        case = side.record.cases.get(name)
        closings = case.all(events.Benchmark) if case else []
        if case is None or len(closings) != 1:
            yield f"the closing line of {name} is {'doubled' if closings else 'missing'}"
            continue
        if name not in planned and not _may_have_unplanned_lines(side):
            yield f"{name} has lines, but is not in the run's plan"
        if _has_a_doubled_observation(case):
            yield f"an observation of {name} is doubled"


def _may_have_unplanned_lines(side: RecordedSide) -> bool:
    """The gate also runs the patch's new benchmarks on the parent's code, and the parent's plan does not list them."""
    return side.name == "parent" and bool(side.header.pairing)


def _has_a_doubled_observation(case: CaseRecord) -> bool:
    batches = [line for line in case.all(events.Observation) if line.block_id is not None]
    places = {(batch.implementation, batch.repetition_id, batch.dataset_id, batch.block_id) for batch in batches}
    return len(places) < len(batches)
