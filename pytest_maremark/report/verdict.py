"""A decision as text for the terminal: the verdict first, then what led to it, then the review note.

An *account* is what pytest prints of a failure: its traceback and its captured output.

Each `Row` (`findings.py`) words one *finding*, the judgement of one check or cost. The *review note* is four lines that
sum up the decision, for a person to paste into a review.
"""

import itertools
from collections.abc import Iterator

from pytest_maremark.record.decision import Decision, SuiteFinding, TestFinding
from pytest_maremark.record.text import clip, printable

from . import overview
from .columns import aligned
from .findings import Detail, Row, group_of, rows_of
from .folding import fold

# These three limits keep the verdict within a few screens, and -v lifts them. The first counts findings.
MAX_TERMINAL_ROWS = 60
# The most edits to the spec whose diff is printed.
_MAX_EDITS = 10
# The most findings for which pytest's account of the failure is printed.
_MAX_ACCOUNTS = 3

# The most characters of a finding's text, and of each line of a detail. Both may hold the user's data.
_MAX_TEXT_LENGTH = 400
# The most lines of one detail, after its first.
_MAX_FURTHER_DETAIL_LINES = 20


def verdict_lines(
    decision: Decision, *, verbose: bool = False, saved_as: str | None = None, follows_pytest: bool = False
) -> list[str]:
    """Returns the lines to print.

    `saved_as` is the decision's file, if it has one. `follows_pytest` says that the user's run has printed its own
    failures above them.
    """
    headline = overview.headline(decision)
    # Tests that passed have no row even under -v, since pytest itself has then named each of them.
    rows = [row for row in rows_of(decision, routine=verbose) if row.finding.reason != "passed"]

    lines = [headline]
    for problem in decision.incomplete:
        lines += [f"  {printable(line)}" for line in problem.splitlines()]
    lines += _table_lines(rows, verbose)
    lines += _account_lines(rows, verbose, follows_pytest)
    lines += _edit_lines(decision, verbose)
    lines += _closing_lines(decision, headline, saved_as)
    if verbose or decision.decision != "accept":  # Nobody needs to review a plain accept.
        lines += ["", overview.REVIEW_NOTE_TITLE, *overview.review_note(decision)]
    return lines


def _table_lines(rows: list[Row], verbose: bool) -> list[str]:
    unfolded, folds = (rows, []) if verbose else fold(rows, where_the_rest_is="-v lists them")
    shown = unfolded if verbose else unfolded[:MAX_TERMINAL_ROWS]
    table: list[list[str]] = []
    for _, group in itertools.groupby(shown, key=lambda row: group_of(row.finding)):
        table += _cells_of_group(list(group), verbose)
    lines = aligned(table, indent="  ")
    lines += [f"  {printable(sentence)}" for sentence in folds]
    if len(shown) < len(unfolded):
        lines.append(f"  and {len(unfolded) - len(shown):,} more; -v lists them all")
    return lines


def _cells_of_group(group: list[Row], verbose: bool) -> Iterator[list[str]]:
    """Yields the table's rows for one finding, or for several benchmarks that share a cause.

    A shared cause is said once, below its benchmarks, as the worst of them has it.
    """
    for row in group:
        yield [row.label, row.name, clip(row.text, _MAX_TEXT_LENGTH)]
    worst = group[0]
    for detail in worst.details:
        for line in _detail_lines(detail, len(group)):
            yield ["", line]
    for row in group:
        is_worth_reproducing = row.blocks or verbose or row.finding.reason == "flaky"
        if row.reproduce and is_worth_reproducing:
            yield ["", f"reproduce: {row.reproduce}"]


def _detail_lines(detail: Detail, group_size: int) -> Iterator[str]:
    first_line, *further_lines = detail.text.split("\n")
    label = f"{detail.label} of these {group_size}" if group_size > 1 else detail.label
    if detail.is_to_be_pasted:
        yield f"{label}: {first_line}"
        yield from (" " * len(f"{label}: ") + line for line in further_lines)
        return
    yield f"{label}: {clip(first_line, _MAX_TEXT_LENGTH)}".removeprefix(": ")
    hanging_indent = " " * len(f"{detail.label}: ")
    for line in further_lines[:_MAX_FURTHER_DETAIL_LINES]:
        yield hanging_indent + clip(line, _MAX_TEXT_LENGTH)


def _account_lines(rows: list[Row], verbose: bool, follows_pytest: bool) -> Iterator[str]:
    """Yields pytest's accounts of the failures that block."""
    shown = [row for row in rows if _needs_its_account(row, follows_pytest)]
    if not verbose:
        shown = shown[:_MAX_ACCOUNTS]
    for row in shown:
        for account in row.accounts:
            yield f"  {printable(row.name)}, {account.label}:"
            for line in account.text.expandtabs().split("\n"):
                yield f"    | {printable(line)}".rstrip()


def _needs_its_account(row: Row, follows_pytest: bool) -> bool:
    if not row.blocks or not row.accounts:
        return False
    finding = row.finding
    if isinstance(finding, TestFinding):
        # What pytest has printed already is repeated only beside the parent's account.
        was_printed = follows_pytest and finding.was_printed
        return not was_printed or bool(finding.parent_account)
    if isinstance(finding, SuiteFinding):
        return not follows_pytest
    # A property shows its smallest input instead.
    return False


def _edit_lines(decision: Decision, verbose: bool) -> Iterator[str]:
    """Yields the diff of each edit to the spec that needs a review."""
    edits = decision.spec_edits
    shown = edits if verbose else edits[:_MAX_EDITS]
    for edit in shown:
        yield f"  {printable(overview.edit_title(edit))}"
        for line in edit.diff.split("\n"):
            yield f"    | {printable(line.expandtabs())}"
    if len(shown) < len(edits):
        yield f"  and {len(edits) - len(shown):,} more edits; -v lists them all"


def _closing_lines(decision: Decision, headline: str, saved_as: str | None) -> list[str]:
    lines = []
    routine_summary = overview.routine_summary(decision)
    if routine_summary not in headline:
        lines.append(routine_summary)
    lines += overview.remarks(decision)
    next_step = overview.next_step(decision, saved_as)
    lines.append(next_step.advice)
    if next_step.command:
        lines.append(f"  {next_step.command}")
    return [f"  {printable(line)}" for line in lines if line]
