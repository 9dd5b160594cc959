"""The words for what the search of costs found, and for what it did and did not weigh.

That search (the package `costs/`) *weighs* a changed function: it compares what the function costs on both trees under
the ordinary tests, by several *metrics*, such as time or memory. A *gap* is a metric by which it did not. A *cause* is
a change that is blamed for a rise.
"""

from collections.abc import Mapping

from pytest_maremark.record.decision import ChangeSummary, CostFinding
from pytest_maremark.record.events import Cause

from . import units
from .wording import join_with_and

_TIME_UNIT = "µs"


def place_of(cause: Cause) -> str:
    """Returns a cause's function and where it is, as in "parse (src/codec.py:40)"."""
    path, _, name = cause.function.partition("::")
    place = f"{path}:{cause.line}" if cause.line else path
    return f"{name} ({place})" if name else place


def title_of(finding: CostFinding, test_name: str) -> str:
    """Returns what a cost is listed under: the imported module, the main cause, the weighed function, or the test."""
    if finding.metric == "import":
        return finding.id
    if finding.causes:
        return place_of(finding.causes[0])
    return place_of(Cause(function=finding.weighed or test_name))


def describe(finding: CostFinding, test_name: str) -> str:
    """Returns one line that says how the cost moved, and where that was seen."""
    text = _before_and_after(finding)
    if finding.detail:
        text = f"{finding.detail}: {text}"

    if finding.curve:
        largest_size, _, _ = finding.curve[-1]
        text += f" at size {largest_size:,}"
    elif finding.weighed not in ("", finding.subject) and finding.unit:
        _, _, weighed_function = finding.weighed.partition("::")
        text += f" for {weighed_function}"

    is_a_lone_pattern = bool(finding.causes) and finding.id == finding.subject
    if finding.metric != "import" and not is_a_lone_pattern:
        text += f" in {test_name}"
        if finding.also_in:
            text += f", and in {units.count(len(finding.also_in), 'more test')}"

    both_sides_have_a_cost = finding.parent >= 1 and finding.patch >= 1
    if finding.low and both_sides_have_a_cost and not finding.curve:
        change = units.change(finding.ratio, finding.low, finding.high, is_a_time=finding.unit == _TIME_UNIT)
        text += f"  {change.estimate}  {change.interval}"

    if finding.reason == "costs_more" and not finding.blocks:
        reason = _why_it_does_not_block(finding)
        text += f"  (does not block: {reason})" if reason else "  (does not block)"
    return text


def _why_it_does_not_block(finding: CostFinding) -> str:
    """Returns what a rise lacks. The text is empty if the metric has no limit."""
    limit = finding.blocks_from
    if finding.only_listed_since or limit is None:
        return finding.only_listed_since
    if finding.parent and finding.ratio < limit.ratio:
        return f"the limit is {limit.ratio:g}x"
    if finding.patch - finding.parent < limit.amount:
        return f"it adds less than {_amount(limit.amount, finding.unit)}"
    return "it was not past the limit in enough runs"


def _amount(value: float, unit: str) -> str:
    if unit == _TIME_UNIT:
        return units.duration(value)
    if _is_in_bytes(unit):
        return units.quantity(round(value), unit)
    return units.cost(value, unit)


def _is_in_bytes(unit: str) -> bool:
    """A unit may go on, as in "B a call"."""
    return unit.split()[:1] == ["B"]


def _before_and_after(finding: CostFinding) -> str:
    if finding.unit == _TIME_UNIT and finding.parent:
        return units.before_and_after(finding.parent, finding.patch)
    # The parent spends no time at all on new code, or on an answer that it has in a cache.
    before = _amount(finding.parent, "B" if _is_in_bytes(finding.unit) else "")
    return f"{before} -> {_amount(finding.patch, finding.unit)}"


def plain_values(finding: CostFinding) -> str:
    """Returns the cost on the parent and on the patch, in the metric's own unit."""
    return f"{units.cost(finding.parent, '')} -> {units.cost(finding.patch, finding.unit)}"


def how_many_were_weighed(changes: list[ChangeSummary]) -> str:
    """Returns a sentence that counts the changed functions, or an empty text if no costs were searched for any."""
    functions = [change for change in changes if change.is_code and change.weighed is not None]
    if not functions:
        return ""
    in_full = [function for function in functions if function.weighed]
    in_part = [function for function in functions if not function.weighed and _was_compared(function)]
    verb = "was" if len(in_full) == 1 or len(functions) == 1 else "were"
    text = f"{len(in_full)} of {units.count(len(functions), 'changed function')} {verb} weighed"
    if in_part:
        text += f", and {len(in_part)} in part"
    return text


def _was_compared(change: ChangeSummary) -> bool:
    """Whether any metric has compared the function's costs.

    Some metrics do not count, since the source alone may tell that they do not apply.
    """
    return any(metric not in ("import", "rows", "stall") for metric in change.done)


def gaps_of(change: ChangeSummary) -> list[str]:
    """Returns a sentence for each reason why a metric has left this function out."""
    metrics_by_reason = _metrics_by_text(change.gaps)
    if len(metrics_by_reason) <= 1 and not _was_compared(change):
        return [f"Not weighed, since {change.not_weighed_since or 'no test calls it'}"]
    sentences = []
    for reason, metrics in metrics_by_reason.items():
        sentences.append(f"Not weighed for {join_with_and(metrics)}, since {reason}")
    return sentences


def account_of(change: ChangeSummary) -> list[str]:
    """Returns sentences for what was done for a function, and then for what was not."""
    sentences = []
    for what_was_done, metrics in _metrics_by_text(change.done).items():
        sentences.append(f"{join_with_and(metrics)}: {what_was_done}")
    if change.weighed is False:
        sentences += gaps_of(change)
    return sentences


def _metrics_by_text(text_by_metric: Mapping[str, str]) -> dict[str, list[str]]:
    """Groups the metrics of which the same is said, so that it is said once."""
    metrics_by_text: dict[str, list[str]] = {}
    for metric, text in text_by_metric.items():
        metrics_by_text.setdefault(text, []).append(metric)
    return metrics_by_text
