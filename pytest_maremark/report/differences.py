"""The words for what the search of differences found, for what it compared, and for the lines that no test runs."""

from collections.abc import Iterable

from pytest_maremark.record.decision import ChangeSummary, Decision, DifferenceFinding
from pytest_maremark.record.events import Cause

from . import costs, units
from .wording import first_few, short_names


def title_of(finding: DifferenceFinding) -> str:
    return costs.place_of(Cause(function=finding.function, line=finding.line))


def describe(finding: DifferenceFinding) -> str:
    """Returns the call and both answers, and whether a test shows that."""
    if not finding.tested:
        return finding.detail
    names = list(short_names(finding.tests).values())
    return f"{finding.detail}  ({names[0] if names else 'a test'} shows this change)"


def news_of(decision: Decision) -> str:
    """Returns what the headline says of the differences that do not block."""
    listed = [finding for finding in decision.differences if not finding.blocks]
    untested = [finding for finding in listed if not finding.tested]
    if untested:
        return f"{count_of(len(untested))} that no test shows"
    return f"{count_of(len(listed))} that tests show" if listed else ""


def count_of(number: int) -> str:
    return units.count(number, "change of behaviour", "changes of behaviour")


def what_was_compared(decision: Decision) -> str:
    """Returns one sentence, or an empty text if there was no search or no function that both trees have."""
    compared = [change for change in decision.changes if change.compared_calls]
    left_out = [change for change in decision.changes if change.not_compared_since and not change.is_unchecked]
    if not left_out:
        calls = units.count(decision.compared_calls, "varied call")
        return f"Behaviour was compared on {calls}" if decision.compared_calls else ""
    ids_by_reason: dict[str, list[str]] = {}
    for change in left_out:
        ids_by_reason.setdefault(change.not_compared_since, []).append(change.id)
    gap = "; nor for ".join(f"{first_few(ids)}, since {reason}" for reason, ids in ids_by_reason.items())
    if compared:
        return f"Behaviour was compared on {units.count(decision.compared_calls, 'varied call')}, but not for {gap}"
    return f"Behaviour was not compared for {gap}"


def account_of(change: ChangeSummary) -> list[str]:
    """Returns the sentences about one change, for the table of changes."""
    sentences = []
    if change.compared_calls:
        sentences.append(f"compared on {units.count(change.compared_calls, 'call')}")
    if change.not_compared_since:
        sentences.append(f"not compared, since {change.not_compared_since}")
    if change.unrun_lines:
        sentences.append(f"no test runs {first_few(unrun_ranges([change]))}{caveat_for([change])}")
    return sentences


def caveat_for(changes: Iterable[ChangeSummary]) -> str:
    """Returns what must follow the lines that no test runs."""
    return " (unless in a child process)" if any(change.may_run_in_a_child for change in changes) else ""


def unrun_ranges(changes: Iterable[ChangeSummary]) -> list[str]:
    """Returns each row of changed lines that no test runs, as in "shop/export.py:40-52"."""
    ranges: list[tuple[str, int, int]] = []
    for change in changes:
        path, _, _ = change.id.partition("::")
        ranges += [(path, first, last) for first, last in rows_in(change.unrun_lines)]
    return [f"{path}:{first}" if first == last else f"{path}:{first}-{last}" for path, first, last in sorted(ranges)]


def rows_in(lines: Iterable[int]) -> list[tuple[int, int]]:
    """Returns the first and the last of each row of lines. A gap of one, such as an `else:`, does not end a row."""
    rows: list[tuple[int, int]] = []
    for line in sorted(lines):
        if rows and line <= rows[-1][1] + 2:
            rows[-1] = (rows[-1][0], line)
        else:
            rows.append((line, line))
    return rows
