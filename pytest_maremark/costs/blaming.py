"""Naming the change that a cost comes from, in one way for all metrics. It is pure, as `confirming.py` is.

The *suspects* are targets: functions that the patch changed, or that name something which it changed (see
`changed_code.py`). A suspect *holds* a rise if its own cost has gained a large share of it.
"""

from collections.abc import Callable, Mapping, Sequence

from msgspec import structs

from pytest_maremark.record.events import Cause

from . import thresholds
from .changed_code import ChangedCode
from .confirming import Sample

CostUnder = Callable[[str], Sample | None]
"""Such a function returns what one changed function costs with all that it calls, or None if that cannot be had."""


def blame(changed: ChangedCode, suspects: Sequence[str], added: float, cost_under: CostUnder | None) -> list[Cause]:
    """Returns the changes that have added this much to a cost, or none where that is in doubt.

    `suspects` are the changed functions that ran, the likeliest first. Each is measured with all that it calls.
    Of those that hold the rise, the cheapest is the innermost. Its callers only pass the cost on.
    """
    suspected_changes = list(dict.fromkeys(changed.targets[name].change for name in suspects))
    candidates = suspected_changes or changed.others
    if len(candidates) == 1:
        return candidates
    if not cost_under or not added:
        return []

    costs = _costs_of(suspects[: thresholds.MOST_SUSPECTS], cost_under)
    shares = {name: (cost.patch - cost.parent) / added for name, cost in costs.items()}
    holders = _holders_of_the_rise(shares)
    holders.sort(key=lambda name: max(costs[name].parent, costs[name].patch))
    # A new helper may only hold what its caller did before, so the innermost function of both trees is named too.
    holders_on_both_trees = [name for name in holders if changed.targets[name].is_on_both_trees]
    culprits = holders[:1] + holders_on_both_trees[:1]

    causes = {}
    for name in culprits:
        change = changed.targets[name].change
        causes[change.function] = structs.replace(change, share=min(1, shares[name]))
    return list(causes.values())


def _costs_of(suspects: Sequence[str], cost_under: CostUnder) -> dict[str, Sample]:
    costs = {}
    for name in suspects:
        cost = cost_under(name)
        if cost:
            costs[name] = cost
    return costs


def _holders_of_the_rise(shares: Mapping[str, float]) -> list[str]:
    """Returns the suspects whose share of the rise is large, both by itself and beside the largest."""
    largest_share = min(1, max(shares.values(), default=0))
    enough = max(thresholds.LEAST_SHARE_OF_A_CAUSE, thresholds.NEARLY_THE_LARGEST_SHARE * largest_share)
    return [name for name, share in shares.items() if share >= enough]
