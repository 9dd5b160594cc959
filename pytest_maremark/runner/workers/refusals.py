"""A confined run that needs what is refused does not count. Its result gives way to a skip that says why.

A run is *confined* if it may write, connect to and signal only what belongs to it. Anything else is a *refusal*.
"""

from typing import assert_never

from pytest_maremark.effects.notes import Note
from pytest_maremark.record.events import AnyEvent, Benchmark, Property, Skip, Test

from .controller import WorkerController
from .messages import Finished, RunItem


def refusal_from_the_start(answer: Finished, worker: WorkerController) -> Note | None:
    """Returns what the worker was refused as it started, if that may be why an item did not pass.

    Libraries try things as they are imported, and do without them. So that refusal does not void an item that passed.
    """
    statuses = {line.status for line in answer.events if isinstance(line, Benchmark | Property | Test)}
    if statuses == {"pass"}:
        return None
    return worker.refusal_at_its_start


def not_counted(item: RunItem, refusal: Note) -> Finished:
    """Returns the answer that takes the place of the item's own."""
    return Finished([_skip_of(item, refusal.as_a_reason)])


def _skip_of(item: RunItem, reason: str) -> AnyEvent:
    """Returns the record's line that says that the item was skipped. Each kind of item has its own type of line."""
    match item.kind:
        case "benchmark":
            return Benchmark(case=item.id, status="skipped", reason=reason)
        case "property":
            return Skip(property_id=item.check, seed=item.seed, kind="skipped", reason=reason)
        case "test":
            return Test(id=item.id, status="skip", reason=reason)
        case _:
            assert_never(item.kind)
