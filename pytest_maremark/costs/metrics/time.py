"""The metric `time`: how long the project's code takes under a test, with its waiting.

Each call from the test is timed by itself, so that a total cannot hide it. Only such a call can block. A changed
function inside it is listed, since its users feel only the whole call.

    time_parts.py      divides a test's time into the parts that are compared
    time_leads.py      decides which of those parts are leads
    time_samples.py    times a lead, to confirm it and to blame a function for it
    time_evidence.py   says why a confirmed lead may be slower

A *lead* is a time that a first reading shows to differ, and a *line* is the record's entry for it once it is confirmed
(see `../leads.py`). A function's *densest* tests are those of whose time it likely has the largest share.
"""

from collections.abc import Sequence

from msgspec import structs

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.leads import Search, SearchedMetric
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Rise, Weighing

from .time_leads import METRIC_NAME, find_leads


class Time(SearchedMetric):
    """Finds the calls of a test that the patch has made slower or quicker."""

    name = METRIC_NAME
    limits = thresholds.TIME

    def search_and_report(self, search: Search, limits: Limits) -> None:
        limits = with_a_gross_limit(limits)
        lines = search.follow_each(self, find_leads(search, search.compared, limits))
        # A function that is far slower, and has doubled no call so far, may do so in a test where it counts more.
        for function in _far_slower_but_not_blocked(search, lines, limits):
            densest_tests = search.comparing.compare_the_densest(function)
            leads = find_leads(search, densest_tests, limits)
            search.follow_each(self, [lead for lead in leads if lead.may_block])

    def judge(self, line: Weighing) -> CostFinding | None:
        if judging.has_only_moved(line):
            return None
        time_around_it = line.within or 0
        if judging.added_in(line) < thresholds.SHARE_THAT_MATTERS * time_around_it:
            line = structs.replace(line, only_listed_since="it is a small part of the calls around it")
        return judging.judge_times(line)


def with_a_gross_limit(limits: Limits) -> Limits:
    """Adds a second way to block: by a far larger ratio, for which a smaller amount is enough."""
    if limits.blocks_from is None:
        return limits
    ratio = thresholds.GROSS_TIMES_THE_RATIO * limits.blocks_from.ratio
    amount = thresholds.GROSS_SHARE_OF_THE_AMOUNT * limits.blocks_from.amount
    return limits._replace(also_blocks_from=Rise(ratio, amount))


def _far_slower_but_not_blocked(search: Search, lines: Sequence[Weighing], limits: Limits) -> list[str]:
    """Returns the changed functions that were blamed for a rise with the ratio to block, and have not blocked."""
    if limits.blocks_from is None:
        return []
    blocking_ratio = Rise(limits.blocks_from.ratio)
    blamed: set[str] = set()
    for line in lines:
        if judging.has_risen(line.parent, line.patch, blocking_ratio):
            blamed.update(cause.function for cause in line.causes)
    return sorted((blamed & search.changed.functions) - search.blocked_for)
