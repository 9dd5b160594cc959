"""The words for the result of a tuning, which tries candidate parameters of a function in search of the fastest.

A tuning ends in a *policy* (`record/policy.py`), which says which parameters to use at each *scale*, such as a size of
input. A choice is *confirmed* if it also beats the default on data that played no part in the search. The *frontier*
has the candidates that no other beats in both time and cost.
"""

from collections import Counter
from collections.abc import Iterator

from pytest_maremark.record.events import Confirmation
from pytest_maremark.record.policy import Parameters

from . import units
from .results import TuningResult
from .wording import as_words

# The most candidates of the Pareto frontier that are named. They are taken from its fast end.
_MAX_FRONTIER_CANDIDATES = 5


def headline(tuning: TuningResult) -> str:
    """Says whether a gain was confirmed, and names the parameters to use unless they depend on the scale."""
    if tuning.policy.kind in ("piecewise", "lookup"):
        return f"confirmed: a {tuning.policy.kind} policy, since the winner depends on the scale"
    outcome = "confirmed" if tuning.confirmed else "keep the default"
    return f"{outcome}: {_parameters_text(tuning.best)}"


def facts(tuning: TuningResult) -> Iterator[tuple[str, str]]:
    """Yields a label and a text for each fact about the policy, and about the search that led to it."""
    policy = tuning.policy
    yield "policy", f"{policy.kind}: {policy.reason}"
    if policy.switch:
        yield f"below {policy.switch.threshold:g}", _parameters_text(policy.switch.below)
        yield f"from {policy.switch.threshold:g}", _parameters_text(policy.switch.at_or_above)
    if policy.table:
        for scale, parameters in policy.table.items():
            yield f"at {scale}", _parameters_text(parameters)
        yield "elsewhere", _parameters_text(policy.parameters)
    yield "default", _parameters_text(policy.default)
    if tuning.choice != tuning.default and not tuning.confirmed:
        yield "unconfirmed choice", tuning.choice
    yield "candidates", _effort_text(tuning)
    for candidate in tuning.pareto[-_MAX_FRONTIER_CANDIDATES:]:
        if candidate.cost is not None and candidate.score is not None:
            cost = units.quantity(candidate.cost, "").strip()
            yield "frontier", f"{candidate.id}  score {candidate.score:.3g}, cost {cost}"


def _effort_text(tuning: TuningResult) -> str:
    """Returns how many candidates came to each status, whether those were all, and how long the search took."""
    statuses = Counter(candidate.status for candidate in tuning.candidates)
    tried = ", ".join(f"{count} {as_words(status)}" for status, count in statuses.items())
    extent = "the whole space" if tuning.exhaustive else "part of the space"
    measurements = units.count(tuning.measurements, "measurement")
    return f"{tried} ({extent}); {measurements} in {tuning.seconds:.1f} s"


def _parameters_text(parameters: Parameters) -> str:
    return ", ".join(f"{name}={value}" for name, value in parameters.items())


def confirmation_data(confirmation: Confirmation) -> str:
    """Returns the data on which a choice was confirmed, as in "held out at 4096"."""
    data = "held out" if confirmation.held_out else "fresh data"
    # The scale is stored as JSON, and is null for a tuning that has none.
    if confirmation.scale == "null":
        return data
    return f"{data} at {confirmation.scale}"
