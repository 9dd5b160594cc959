"""Version marks, and the three measurement protocols."""

from typing import Annotated

import msgspec

from pytest_maremark.settings import Settings

PROTOCOL_VERSION = "mmkp_1"
ARTIFACT_VERSION = "mmka_1"
DOCUMENT_VERSION = "mmks_1"

SUITE_ERROR_RATE = 0.05
RARE_CALLS = 1200
"""A first look waits for this many calls, if they are quick enough, to meet a cost that comes once in 1,000."""

Margin = Annotated[float, msgspec.Meta(ge=0, le=100)]


class Protocol(msgspec.Struct, frozen=True, kw_only=True):
    """How long to measure. Times are for one implementation."""

    name: str = "default"
    # On a machine whose speed drifts, 10 ms batches spread the ratio five times as widely.
    batch_us: float = 250
    warmup_ms: float = 10
    explore_ms: float = 5
    looks_ms: tuple[float, ...] = (60, 120, 220)
    budget_s: float = 5
    # Between processes. The first pair runs longer, to meet rare expensive calls.
    first_pair_ms: float = 80
    pair_ms: float = 8
    pair_budget_s: float = 30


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


def is_notable(first_us: float, later_us: float) -> bool:
    """Any first call is somewhat slower, since its code and data are cold. This one is judged apart."""
    return first_us >= 8 * later_us and first_us - later_us >= 100


def protocol_for(settings: Settings, marked: str | None = None) -> Protocol:
    protocol = PROTOCOLS[marked or settings.protocol]
    return msgspec.structs.replace(protocol, pair_budget_s=settings.budget or protocol.pair_budget_s)
