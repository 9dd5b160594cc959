"""Naming the change that a cost comes from, in one way for all metrics. It is pure, as `confirming.py` is."""

from collections.abc import Callable, Sequence

from msgspec import structs

from pytest_maremark.record.events import Cause

from . import thresholds
from .changed_code import ChangedCode
from .confirming import Sample

CostUnder = Callable[[str], Sample | None]
"""Returns what one changed function costs with all that it calls, or None if that cannot be had."""


def blame(changed: ChangedCode, suspects: Sequence[str], added: float, cost_under: CostUnder | None) -> list[Cause]:
    """`suspects` are the changed functions that ran, the likeliest first. Returns no cause where it is in doubt.

    Of those that hold the rise, the cheapest is the innermost. Its callers only pass the cost on.
    """
    candidates = list(dict.fromkeys(changed.targets[name].change for name in suspects)) or changed.others
    if len(candidates) == 1:
        return candidates
    costs = {}
    for name in suspects[: thresholds.MOST_SUSPECTS]:
        if cost_under and added and (cost := cost_under(name)):
            costs[name] = cost
    shares = {name: (cost.patch - cost.parent) / added for name, cost in costs.items()}
    largest = min(1, max(shares.values(), default=0))
    enough = max(thresholds.LEAST_SHARE_OF_A_CAUSE, thresholds.NEARLY_THE_LARGEST_SHARE * largest)
    holders = [name for name in shares if shares[name] >= enough]
    holders.sort(key=lambda name: max(costs[name].parent, costs[name].patch))
    # A new helper may only hold what its caller did before, so that caller is named too.
    old_holders = [name for name in holders if changed.targets[name].is_on_both_trees]
    causes = {}
    for name in (*holders[:1], *old_holders[:1]):
        change = changed.targets[name].change
        causes[change.function] = structs.replace(change, share=min(1, shares[name]))
    return list(causes.values())
