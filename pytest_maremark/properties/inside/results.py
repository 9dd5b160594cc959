"""The lines that one seed of a property leaves in the record.

An *attempt* holds all that was learnt in one run of one item (`runner/items/attempts.py`). An *inquiry* is a later run
of a failing seed, which shrinks the failure or repeats one input. A `Drawn` line sums up the values that were drawn.
"""

import sys

import pytest

from pytest_maremark.record import events
from pytest_maremark.record.events import Event
from pytest_maremark.record.text import clip
from pytest_maremark.runner.items.attempts import Attempt, failure_of, id_without_group
from pytest_maremark.runner.items.context import Context
from pytest_maremark.runner.items.kinds import SEEDED
from pytest_maremark.runner.items.replay import Seeded, replay

from .examples import example_of
from .pool import digest_of_the_pool

_MAX_REASON_CHARACTERS = 200
"""The reason for a skip is stored up to this length."""

_INPUT_DIGEST_DIGITS = 16
"""A line holds this many hexadecimal digits of the digest of all that its seed drew."""


def property_events(attempt: Attempt) -> list[Event]:
    """Returns the lines of a finished attempt.

    An inquiry gives an `Example`. Any other run gives a `Skip` or a `Property`, and the first seed adds a `Drawn`.
    """
    item = attempt.item
    assert isinstance(item, pytest.Function)
    seeded = item.stash[SEEDED]
    draws = attempt.draws
    inquiry = attempt.task.inquiry
    if inquiry:
        executions = list(draws.executions.values()) if draws else []
        return [example_of(seeded, inquiry, executions, attempt.errors, attempt.context.root, item.originalname)]

    # A test that passes without having run must not count as a pass.
    has_run = attempt.body_ran or (draws and draws.examples)
    if not attempt.skipped and not has_run:
        attempt.skipped = "skipped", "its body never ran"
    if attempt.skipped and not attempt.errors:
        kind, message = attempt.skipped
        reason = clip(message.removeprefix("Skipped: "), _MAX_REASON_CHARACTERS)
        return [events.Skip(property_id=seeded.property_id, seed=seeded.seed, kind=kind, reason=reason)]

    lines: list[Event] = [_result_of(attempt, seeded)]
    if draws and draws.values:
        drawn = events.Drawn(
            property_id=seeded.property_id,
            seed=seeded.seed,
            pool=digest_of_the_pool(attempt.context),
            values=draws.values.outline,
            assertions=attempt.assertions,
        )
        lines.append(drawn)
    return lines


def _result_of(attempt: Attempt, seeded: Seeded) -> events.Property:
    draws = attempt.draws
    # The last call is that of the test itself.
    subtests_passed = attempt.calls_passed[:-1]
    subtests = (subtests_passed.count(True), subtests_passed.count(False)) if subtests_passed else None
    way_to_replay = replay_of_a_property(attempt.context, id_without_group(attempt.item))
    witness, failure = failure_of(attempt, way_to_replay)
    return events.Property(
        property_id=seeded.property_id,
        seed=seeded.seed,
        status="fail" if attempt.errors else "pass",
        witness=witness,
        inputs=draws.digest.hexdigest()[:_INPUT_DIGEST_DIGITS] if draws else "",
        trail=draws.trail if draws else "",
        failure=failure,
        subtests=subtests,
    )


def replay_of_a_property(context: Context, item_id: str) -> events.Failure:
    """Returns a `Failure` that holds only the command which runs this seed again, under the same Hypothesis profile."""
    invocation = context.invocation
    if "hypothesis" in sys.modules:
        from .hypothesis_private import profiles

        # A profile may have loaded by itself, as `ci` does. The flag cannot name one that a test module registers.
        profile = profiles().loaded
        can_be_named = profile in ("ci", *context.early_profiles)
        if profile != "default" and can_be_named:
            invocation = invocation._replace(hypothesis_profile=profile)
    return replay(item_id, "property", invocation, context.settings)
