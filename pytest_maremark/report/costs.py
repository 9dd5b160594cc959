"""A finding of the search of costs, in words."""

from ..record.decision import ChangeSummary, CostFinding
from ..record.events import Cause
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
    return f"{weighed} of {units.count(len(functions), 'changed function')} {verb} weighed"
