"""A finding of the search of costs, in words."""

from pytest_maremark.record.decision import ChangeSummary, CostFinding
from pytest_maremark.record.events import Cause

from . import units


def place_of(cause: Cause) -> str:
    path, _, name = cause.function.partition("::")
    place = f"{path}:{cause.line}" if cause.line else path
    return f"{name} ({place})" if name else place


def title_of(finding: CostFinding, check: str) -> str:
    if finding.metric == "import":
        return finding.id
    return place_of(finding.causes[0] if finding.causes else Cause(function=finding.weighed or check))


def describe(finding: CostFinding, check: str) -> str:
    values = finding.parent, finding.patch
    if finding.unit == "µs":
        # The parent did not run the function at all, as when it has the answer in a cache.
        text = units.before_and_after(*values) if finding.parent else f"not run -> {units.duration(finding.patch)}"
    elif finding.unit.split()[:1] == ["B"]:
        text = f"{units.quantity(round(finding.parent), 'B')} -> {units.quantity(round(finding.patch), finding.unit)}"
    else:
        text = f"{units.cost(finding.parent, '')} -> {units.cost(finding.patch, finding.unit)}"
    text = f"{finding.detail}: {text}" if finding.detail else text
    if finding.curve:
        text += f" at size {finding.curve[-1][0]:,}"
    elif finding.weighed not in ("", finding.subject) and finding.unit:
        text += f" for {finding.weighed.partition('::')[2]}"
    if finding.metric != "import":
        text += f" in {check}" + (
            f", and in {units.count(len(finding.also_in), 'more test')}" if finding.also_in else ""
        )
    if finding.low and finding.parent >= 1 and finding.patch >= 1 and not finding.curve:
        text += "  " + "  ".join(units.change(finding.ratio, finding.low, finding.high, is_a_time=finding.unit == "µs"))
    return f"{text}  (does not block)" if finding.reason == "costs_more" and not finding.blocks else text


def details_of(finding: CostFinding) -> list[tuple[str, str]]:
    """Returns each with its label, which may be empty."""
    others = ", ".join(map(place_of, finding.causes[1:]))
    details = [*(("", text) for text in finding.evidence), ("through the change to", others)]
    return [*details, ("to keep it", finding.benchmark if finding.blocks else "")]


def how_many_were_weighed(changes: list[ChangeSummary]) -> str:
    if not (functions := [change for change in changes if change.is_code and change.weighed is not None]):
        return ""
    weighed = sum(bool(change.weighed) for change in functions)
    verb = "was" if 1 in (weighed, len(functions)) else "were"
    in_part = sum(not change.weighed and _was_compared(change) for change in functions)
    text = f"{weighed} of {units.count(len(functions), 'changed function')} {verb} weighed"
    return f"{text}, and {in_part} in part" if in_part else text


def _was_compared(change: ChangeSummary) -> bool:
    """It takes no run to tell that a function does not run at import."""
    return bool(change.done.keys() - {"import"})


def gaps_of(change: ChangeSummary) -> list[str]:
    """Returns a sentence for each reason why a metric has left this function out."""
    by_reason: dict[str, list[str]] = {}
    for metric, why in change.gaps.items():
        by_reason.setdefault(why, []).append(metric)
    if len(by_reason) <= 1 and not _was_compared(change):
        return [f"Not weighed, since {change.not_weighed_since or 'no test calls it'}"]
    return [f"Not weighed for {_in_a_row(metrics)}, since {why}" for why, metrics in by_reason.items()]


def account_of(change: ChangeSummary) -> list[str]:
    """Returns what was done for a function, and then what was not."""
    by_deed: dict[str, list[str]] = {}
    for metric, what in change.done.items():
        by_deed.setdefault(what, []).append(metric)
    done = [f"{_in_a_row(metrics)}: {what}" for what, metrics in by_deed.items()]
    return done + (gaps_of(change) if change.weighed is False else [])


def _in_a_row(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if words[1:] else words[0]
