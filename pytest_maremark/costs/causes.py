"""Naming the change that a cost comes from, by weighing each changed function by itself."""

from collections.abc import Iterable, Mapping

from msgspec import structs

from ..record.events import Cause
from .search import ChangedCode

MOST_FUNCTIONS = 12


def causes_among(changed: ChangedCode, costs: Mapping[str, tuple[float, float]], added: float) -> list[Cause]:
    """`costs` holds each function's on the parent and on the patch, with all that it calls.

    Of those that account for the rise, the cheapest is the innermost. Its callers only pass the cost on.
    """
    shares = {name: (after - before) / added for name, (before, after) in costs.items()} if added else {}
    most = min(1, max(shares.values(), default=0))
    suspects = sorted(
        (name for name in shares if shares[name] >= max(0.3, 0.6 * most)), key=lambda name: max(costs[name])
    )
    # A new helper may only hold what its caller did before, so that caller is named too.
    named = suspects[:1] + [name for name in suspects if changed.targets[name].is_on_both_trees][:1]
    found = {changed.targets[name].change.function: name for name in named}
    causes = [structs.replace(changed.targets[name].change, share=min(1, shares[name])) for name in found.values()]
    return causes or suspected(changed, costs)


def suspected(changed: ChangedCode, functions: Iterable[str]) -> list[Cause]:
    """Returns the one change that these functions stand for, or else the one other change, if it is one."""
    causes = list(dict.fromkeys(changed.targets[name].change for name in functions)) or changed.others
    return causes if len(causes) == 1 else []
