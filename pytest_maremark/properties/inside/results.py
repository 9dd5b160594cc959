"""The events that one seed of a property leaves."""

import sys

import pytest

from pytest_maremark.record import events
from pytest_maremark.record.events import Event
from pytest_maremark.record.text import clip
from pytest_maremark.runner.items.attempts import Attempt, failure_of, id_without_group
from pytest_maremark.runner.items.context import Context
from pytest_maremark.runner.items.kinds import SEEDED
from pytest_maremark.runner.items.replay import replay

from .examples import example_of
from .pool import digest_of_the_pool


def property_events(attempt: Attempt) -> list[Event]:
    item = attempt.item
    assert isinstance(item, pytest.Function)
    property_id, seed = item.stash[SEEDED]
    if inquiry := attempt.task.inquiry:
        executions = list(attempt.draws.executions.values()) if attempt.draws else []
        return [
            example_of(item.stash[SEEDED], inquiry, executions, attempt.errors, attempt.context.root, item.originalname)
        ]
    if not (attempt.skipped or attempt.body_ran or (attempt.draws and attempt.draws.examples)):
        attempt.skipped = "skipped", "its body never ran"
    if attempt.skipped and not attempt.errors:
        kind, reason = attempt.skipped[0], clip(attempt.skipped[1].removeprefix("Skipped: "), 200)
        return [events.Skip(property_id=property_id, seed=seed, kind=kind, reason=reason)]
    draws, subtests = attempt.draws, attempt.calls_passed[:-1]
    witness, failure = failure_of(attempt, replay_of_a_property(attempt.context, id_without_group(item)))
    line = events.Property(
        property_id=property_id,
        seed=seed,
        status="fail" if attempt.errors else "pass",
        witness=witness,
        inputs=draws.digest.hexdigest()[:16] if draws else "",
        trail=draws.trail if draws else "",
        failure=failure,
        subtests=(subtests.count(True), subtests.count(False)) if subtests else None,
    )
    if not (draws and draws.values):
        return [line]
    pool, values = digest_of_the_pool(attempt.context), draws.values.outline
    return [
        line,
        events.Drawn(property_id=property_id, seed=seed, pool=pool, values=values, assertions=attempt.assertions),
    ]


def replay_of_a_property(context: Context, item_id: str) -> events.Failure:
    invocation = context.invocation
    if "hypothesis" in sys.modules:
        from .hypothesis_private import profiles

        # Such as `ci`, which loads by itself. The flag cannot name one that a test module registers.
        loaded = profiles()[0]
        if loaded != "default" and loaded in ("ci", *context.early_profiles):
            invocation = invocation._replace(hypothesis_profile=loaded)
    return replay(item_id, "property", invocation, context.settings)
