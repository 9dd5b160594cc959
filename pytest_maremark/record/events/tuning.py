"""The lines of a tuning, which searches for the fastest parameters, and then confirms its choice on other data."""

# msgspec gives each line its own empty list or dict, but ruff cannot see that an imported base class is a Struct.
# ruff: noqa: RUF012

from typing import Literal

from msgspec import Struct

from pytest_maremark.record.policy import Parameters, Policy
from pytest_maremark.record.protocol import Margin

from .base import CaseEvent, Count, Number, Ratio

CandidateStatus = Literal["scored", "build_failed", "invalid", "unsupported", "over_cost", "untimed"]


class Candidate(CaseEvent, tag="candidate", kw_only=True, frozen=True):
    """One set of parameters that a tuning tried. Its observations carry its id as their implementation."""

    id: str
    parameters: Parameters
    status: CandidateStatus
    reason: str = ""
    score: Ratio | None = None
    """Its time as a multiple of the default's, over all scales. The search chose by this, so it may flatter."""
    cost: Number | None = None


class Confirmation(Struct, kw_only=True):
    """How a frozen choice compares with the default, on one dataset that played no part in the search."""

    scale: str
    held_out: bool
    dataset_id: int
    candidate: str
    verdict: str
    ratio: Ratio | None = None
    low: Ratio | None = None
    high: Ratio | None = None


class Tuning(CaseEvent, tag="tuning", kw_only=True, frozen=True):
    """The result of a tuning, with the policy that an application can load."""

    default: str
    """The id of the candidate that has the default parameters."""
    choice: str
    """The id of the candidate that was frozen for confirmation."""
    best: Parameters
    """The parameters of the choice if its gain was confirmed over all scales, and otherwise those of the default."""
    confirmed: bool
    """Whether the policy is more than the fallback to the default."""
    margin: Margin
    confirmations: list[Confirmation] = []
    policy: Policy
    unexportable: list[str] = []
    """The parameters whose values the policy holds only as text."""
    exhaustive: bool = False
    measurements: Count = 0
    seconds: Number = 0
