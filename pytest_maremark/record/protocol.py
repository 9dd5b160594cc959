"""The version marks of stored files, and the three protocols, which say how long to measure.

docs/method.md explains the measurement that these numbers steer.

A *batch* is some calls that are timed together. A *pair* is two fresh processes, one for each tree, and a *checkpoint*
is a point at which the times so far are looked at for a verdict.
"""

from typing import Annotated

import msgspec

from pytest_maremark.settings import Settings

PROTOCOL_VERSION = "mmkp_1"
"""The version of the method of measurement, in a record's header."""
ARTIFACT_VERSION = "mmka_1"
"""The version of the format of records, decisions, tickets, histories and policies."""
DOCUMENT_VERSION = "mmks_1"
"""The version of the format of the JSON report."""

MAX_QUOTED_VERSION_CHARACTERS = 40
"""An error quotes at most this much of an unknown version mark, since a damaged file may have anything there."""

SUITE_ERROR_RATE = 0.05
"""All benchmarks of a suite share this chance of a false claim that a time has changed."""

RARE_CALLS = 1200
"""The first checkpoint waits for this many calls, if they are quick enough, to see a cost that comes once in 1,000."""

# Any first call is somewhat slower than later ones, since its code and data are cold. To be judged apart, it must take
# this many times as long, and also this many microseconds more.
_NOTABLE_FIRST_CALL_RATIO = 8
_NOTABLE_FIRST_CALL_EXCESS_US = 100

Margin = Annotated[float, msgspec.Meta(ge=0, le=100)]
"""A relative change, as a fraction: 0.02 stands for 2%."""


class Protocol(msgspec.Struct, frozen=True, kw_only=True):
    """How long to measure a benchmark. Each time is for one implementation."""

    name: str = "default"
    batch_us: float = 250
    """The length of one timed batch. On a machine whose speed drifts, 10 ms spread the ratio five times as widely."""
    warmup_ms: float = 10
    """How long the calls run before any of them counts."""
    explore_ms: float = 5
    """How long the exploratory calls run, whose times enter no verdict."""
    looks_ms: tuple[float, ...] = (60, 120, 220)
    """In one process, the times of measuring after which a verdict is sought."""
    budget_s: float = 5
    """In one process, the most time to spend."""
    first_pair_ms: float = 80
    """The least time in the first pair of fresh processes. That pair runs longer, to see rare expensive calls."""
    pair_ms: float = 8
    """The least time in each later pair."""
    pair_budget_s: float = 30
    """The budget for the timed calls of all pairs together."""


PROTOCOLS = {
    "quick": Protocol(
        name="quick",
        warmup_ms=3,
        explore_ms=1,
        looks_ms=(15, 30, 50),
        budget_s=1,
        first_pair_ms=30,
        pair_ms=5,
        pair_budget_s=10,
    ),
    "default": Protocol(),
    "thorough": Protocol(
        name="thorough",
        warmup_ms=50,
        explore_ms=25,
        looks_ms=(400, 900, 2000),
        budget_s=30,
        first_pair_ms=500,
        pair_ms=50,
        pair_budget_s=180,
    ),
}


def is_slow_first_call(first_us: float, later_us: float) -> bool:
    """Returns whether a first call is so much slower than later ones that it is judged apart from them."""
    is_many_times_slower = first_us >= _NOTABLE_FIRST_CALL_RATIO * later_us
    return is_many_times_slower and first_us - later_us >= _NOTABLE_FIRST_CALL_EXCESS_US


def protocol_for(settings: Settings, marked: str | None = None) -> Protocol:
    """Returns the protocol that a test's marker names, or else the run's, with the user's budget if there is one."""
    protocol = PROTOCOLS[marked or settings.protocol]
    return msgspec.structs.replace(protocol, pair_budget_s=settings.budget or protocol.pair_budget_s)
