"""The metric `growth`: how much faster than the parent's the patch's time rises as a test's input gets larger.

The search for such an input is in `../enlarging/`. This file starts it, and judges the lines that it records.

A *line* is a `Weighing`, the record's entry for one measured cost. Its *curve* has both trees' times at each size.
"""

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.enlarging.curves import exponent_between, exponents, is_rising, rate_of
from pytest_maremark.costs.enlarging.findings import Findings
from pytest_maremark.costs.enlarging.schedule import Schedule
from pytest_maremark.costs.leads import Search, SearchedMetric
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Weighing

from .time import Time


class Growth(SearchedMetric):
    """Finds inputs on which the patch falls further and further behind the parent."""

    name = "growth"
    limits = thresholds.GROWTH
    needs_kept_calls = True

    def search_and_report(self, search: Search, limits: Limits) -> None:
        findings = Findings(self, Time(), search, limits)
        Schedule(search, findings, self.name).run()

    def judge(self, line: Weighing) -> CostFinding | None:
        """Returns a finding if only the patch raises, or if its curve rises and its time is past a limit."""
        if not line.curve:  # The line tells of an input on which only the patch raises, and its values are sizes.
            return judging.finding_of(line, costs_more=True, blocks=False, detail="the largest input that it handles")
        if not is_rising(line.curve):
            return None
        finding = judging.judge_times(line, detail=_rates_in_words(line), curve=line.curve)
        return finding if finding and finding.reason == "costs_more" else None


def _rates_in_words(line: Weighing) -> str:
    """Returns a text such as `linear -> quadratic`."""
    parent_exponent, patch_exponent = exponents(line.curve)
    if line.parent_further:  # A fixed cost may hide the parent's rate at the sizes of the curve.
        last_size, last_time, _ = line.curve[-1]
        further_size, further_time = line.parent_further
        parent_exponent = exponent_between(last_size, last_time, further_size, further_time)
    return f"{rate_of(parent_exponent)} -> {rate_of(patch_exponent)}"
