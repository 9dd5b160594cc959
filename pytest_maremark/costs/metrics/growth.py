"""The metric `growth`: how far the patch falls behind the parent as a test's input or state gets larger.

The search for such an input is in `../enlarging/`. This file starts it, and judges the lines that it records.

A *line* is a `Weighing`, the record's entry for one measured cost. Its *curve* has both trees' times at each size.
"""

from msgspec import structs

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.enlarging.curves import exponent_between, exponents, rate_of
from pytest_maremark.costs.enlarging.findings import Findings
from pytest_maremark.costs.enlarging.lone_patterns import SlowPattern, slow_patterns
from pytest_maremark.costs.enlarging.recipes import Piece, expression_of
from pytest_maremark.costs.enlarging.schedule import Schedule
from pytest_maremark.costs.keeping import kept_in_place
from pytest_maremark.costs.leads import Search, SearchedMetric, first_line
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cause, Weighing

from .time import Time


class Growth(SearchedMetric):
    """Finds inputs on which the patch falls far behind the parent."""

    name = "growth"
    limits = thresholds.GROWTH
    needs_kept_calls = True

    def search_and_report(self, search: Search, limits: Limits) -> None:
        findings = Findings(self, Time(), search, limits)
        single_calls = [call for call in search.kept_calls if call.function]
        whole_tests = [call for call in search.kept_calls if not call.function]
        small_tests = [test for test in whole_tests if not test.is_large]
        Schedule(search, single_calls, findings, self.name).run()
        Schedule(search, small_tests, findings, self.name, thresholds.SHARE_OF_THE_EFFORT_FOR_STATE).run()
        for test in whole_tests:
            search.account.note_gap(test.changed, "no single call of it could be kept", self.name)

        hanging_calls = [call for call in single_calls if call.hangs_in_a_fork]
        for call in hanging_calls[: thresholds.MOST_CALLS_IN_PLACE]:
            if call.changed.isdisjoint(findings.explained_targets) and not search.cap.is_reached:
                with kept_in_place(call) as calls:
                    Schedule(search, calls, findings, self.name, thresholds.SHARE_OF_THE_EFFORT_IN_PLACE).run()
        findings.report_constant_factors()
        for slow in slow_patterns(search):
            if slow.literal.change not in search.blocked_for:
                search.report(self, self._line_of(search, slow, limits))

    def _line_of(self, search: Search, slow: SlowPattern, limits: Limits) -> Weighing:
        """Only an exponential pattern blocks, since many useful ones are quadratic on a text that nobody has."""
        prefix, repeated, tail, is_made_up = slow.text
        pieces = (Piece(prefix), Piece(repeated, repeats=True), Piece(tail))
        text = expression_of(pieces, slow.repeats, is_bytes=False, most=thresholds.MOST_CHARACTERS_OF_A_PIECE_TO_SHOW)
        if is_made_up:
            search.public.add(text)
        rate = "exponential" if slow.is_exponential else "more than linear"
        change = slow.literal.change
        its_limits = (
            limits if slow.is_exponential else limits.only_listing("a pattern blocks only if it is exponential")
        )
        return structs.replace(
            first_line(self.name, change, slow.parent, slow.patch, its_limits, unit="µs", basis="new"),
            causes=[Cause(function=change, line=slow.literal.line)],
            evidence=[f"this pattern takes {rate} time on {text}"],
        )

    def judge(self, line: Weighing) -> CostFinding | None:
        """Returns a finding for a slow pattern, if only the patch raises, or if its time is past a limit."""
        if line.basis:
            return judging.finding_of(line, costs_more=True, blocks=line.blocks_from is not None)
        if not line.curve:  # The line tells of an input on which only the patch raises, and its values are sizes.
            line = structs.replace(line, only_listed_since="no test has so large an input")
            return judging.finding_of(line, costs_more=True, blocks=False, detail="the largest input that it handles")
        finding = judging.judge_times(line, detail=_rates_in_words(line), curve=line.curve)
        return finding if finding and finding.reason == "costs_more" else None


def _rates_in_words(line: Weighing) -> str:
    """Returns a text such as `linear -> quadratic`."""
    parent_exponent, patch_exponent = exponents(line.curve)
    if line.parent_further:  # A fixed cost may hide the parent's rate at the sizes of the curve.
        last_size, last_time, _ = line.curve[-1]
        further_size, further_time = line.parent_further
        parent_exponent = exponent_between(last_size, last_time, further_size, further_time)
    # The parent's short times are the noisier ones, and it cannot stay so far ahead at a higher rate.
    parent_rate = rate_of(min(parent_exponent, patch_exponent))
    patch_rate = rate_of(patch_exponent)
    return f"{patch_rate} on both" if parent_rate == patch_rate else f"{parent_rate} -> {patch_rate}"
