"""What a confirmed slowdown is reported with: what the profiles say of its reason, and a benchmark to paste.

A *lead* is a cost that was suspected to differ, and its *line* is its entry in the record (see `../leads.py`). A
*target* is a function that the patch changed or affects. A profile is *cut* if it ends before its test does.
"""

from msgspec import structs

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.comparing import Compared
from pytest_maremark.costs.ids import name_in
from pytest_maremark.costs.leads import Search
from pytest_maremark.record.events import Weighing

from .time_parts import Part


def with_evidence(search: Search, compared: Compared, part: Part, line: Weighing) -> Weighing:
    """Completes the line of a confirmed lead. A time that fell needs neither evidence nor a benchmark."""
    if judging.added_in(line) <= 0:
        return line
    benchmark = search.benchmark_for(compared, part.statement or "", line.function)
    evidence = _removed_caches(search, compared)
    more_frequent_call = _more_frequent_call(compared)
    if more_frequent_call:
        evidence.append(more_frequent_call)
    return structs.replace(line, evidence=evidence, benchmark=benchmark)


def _removed_caches(search: Search, compared: Compared) -> list[str]:
    """Returns a sentence for each target of this test that has lost its cache."""
    targets = search.changed.targets
    called = sorted(compared.patch.functions.keys() & targets.keys())
    return [f"the cache of {name_in(function)} was removed" for function in called if targets[function].lost_its_cache]


def _more_frequent_call(compared: Compared) -> str | None:
    """Returns a sentence about the function that gained most work by running more often, if there is one.

    The patch may have left that function alone, and only call it more often.
    """
    parent = compared.parent
    patch = compared.patch
    if patch.is_cut:
        return None
    more_frequent = []
    for function in sorted(patch.functions):
        calls_before = parent.of(function).calls
        if calls_before and thresholds.CALLS_WORTH_TELLING.lies_between(calls_before, patch.of(function).calls):
            more_frequent.append(function)
    if not more_frequent:
        return None
    worst = max(more_frequent, key=lambda function: patch.of(function).inner_calls - parent.of(function).inner_calls)
    return f"{name_in(worst)} runs {patch.of(worst).calls:,} times, and ran {parent.of(worst).calls:,} on the parent"
