"""The metric `rows`: how many rows a call fetches to give the same answer.

More rows alone are no fault, since a patch may show more. So a finding needs a statement that has lost a *bound*: its
LIMIT, its aggregate such as COUNT, or one of its conditions. The test passes on both trees, so its answer is the same
as far as it can tell.

Most tests have fewer rows than a page, and then fetch as many without a LIMIT as with it. Such a statement blocks too,
if it is otherwise the same and the patch cuts or counts its rows in Python. Any other is tried on more rows
(`../more_rows.py`), unless the changed lines suggest that the patch wants those.

A *shape* is a statement without its values, and a *send* is a shape with its line (see `../inside/sends/records.py`).
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from pytest_maremark.costs import judging, more_rows, thresholds
from pytest_maremark.costs.comparing import Compared
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.ids import path_in
from pytest_maremark.costs.inside.sends.records import Counts, Send
from pytest_maremark.costs.inside.sends.sql import outside_brackets
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line
from pytest_maremark.costs.more_rows import CountsOfBoth, Suspect
from pytest_maremark.costs.sides import PARENT
from pytest_maremark.costs.statements import most_alike, table_of
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cause, Weighing
from pytest_maremark.record.text import clip

from .sends import fresh_counts, targets_under

_LIMIT = re.compile(r" (?:LIMIT \?(?:, ?\?)?|OFFSET \?(?: ROWS)?|FETCH (?:FIRST|NEXT) \? ROWS? ONLY)", re.IGNORECASE)
_AGGREGATE = re.compile(r"^SELECT \w+ ?\(", re.IGNORECASE)
_CONDITION = re.compile(r" (?:WHERE|AND|HAVING) ", re.IGNORECASE)
_ORDER = re.compile(r" ORDER BY [^()]*$", re.IGNORECASE)
_LOST_ITS_LIMIT = "lost its LIMIT"
_LOST_ITS_AGGREGATE = "taken the place of one that only counted or summed"

# These are sought in the changed lines of the project's source.
_CUTS_A_LIST = re.compile(r"[\w)\]](?<!fetchone\(\))\[(?:-?\d+|[^\[\]\"']*:[^\[\]\"']*)\]|\b(?:islice|next)\(")
_COUNTS_A_LIST = re.compile(r"\b(?:len|sum|min|max)\(")
_MAKES_A_LIST = re.compile(r"\b(?:list|tuple|sorted)\(|\[.* for ")
_FILTERS_A_LIST = re.compile(r"\bif\b|(?<![\w.])filter\(")
_TAKES_ONE_ROW = re.compile(r"\.(?:first|last|latest|earliest|one\w*|fetchone)\(")
_ASKS_FOR_A_LIMIT = re.compile(r"limit|first|last|\.get\(|pagina|per_page|page_size", re.IGNORECASE)


class _LostBound(NamedTuple):
    old: Send
    new: Send
    what: str
    """It completes the words "this statement has"."""
    rows: Sample
    """The rows that the test's statement fetches from the table, on each tree."""


class Rows(SearchedMetric):
    """Finds the statements that fetch rows for nothing."""

    name = "rows"
    limits = thresholds.ROWS

    def search_and_report(self, search: Search, limits: Limits) -> None:
        worst_by_label: dict[str, tuple[Compared, _LostBound]] = {}
        for compared in search.compared:
            search.account.note_done(compared.functions_run, self.name, "they were counted")
            _keep_the_worst(compared, worst_by_label)
        new_functions = search.changed.functions - search.changed.on_both_trees
        search.account.note_done(new_functions, self.name, "it is new, and has no limit to lose")
        # The test that was compared for a changed line may have few rows, where another has many.
        fuller_tests = []
        for label, (_, lost) in worst_by_label.items():
            if not limits.lowest.lies_between(lost.rows.parent, lost.rows.patch):
                fuller_tests += _fullest_test(search, label, lost.rows.patch)
        for compared in search.comparing.compare_counts(fuller_tests):
            _keep_the_worst(compared, worst_by_label)

        leads = []
        with_few_rows = []
        for compared, lost in worst_by_label.values():
            lead = self._lead(search, compared, lost, limits, functools.partial(fresh_counts, compared))
            if lead.may_block and _is_done_in_python(search, lead.suspects, lost):
                search.report(self, search.with_its_causes(lead, structs.replace(lead.line, basis="unbounded")))
            elif limits.lowest.lies_between(lost.rows.parent, lost.rows.patch):
                leads.append(lead)
            elif lead.may_block and not _may_want_more_rows(search, lead.suspects, lost):
                with_few_rows.append(Suspect(compared, lost.new))
        search.follow_each(self, leads)
        for suspect in more_rows.best_suspects(search, with_few_rows, self.name):
            _, lost = worst_by_label[suspect.send.label]
            if not _replaces_a_loop(search, suspect, lost.old, self.name):
                self._report_on_more_rows(search, suspect, limits)

    def _report_on_more_rows(self, search: Search, suspect: Suspect, limits: Limits) -> None:
        copies = more_rows.copies_for_a_bound(suspect.send)
        with more_rows.with_more_rows(search, suspect, copies, self.name) as ways:
            for way in ways:
                for lost in lost_bounds(*way.counts):
                    if lost.new == suspect.send and limits.lowest.lies_between(lost.rows.parent, lost.rows.patch):
                        lead = self._lead(search, suspect.compared, lost, limits, way.count_again)
                        lead.line = structs.replace(lead.line, evidence=[*lead.line.evidence, way.evidence])
                        search.follow_each(self, [lead])
                        return

    def judge(self, line: Weighing) -> CostFinding | None:
        if line.basis:
            blocks = line.blocks_from is not None
            return judging.finding_of(line, costs_more=True, blocks=blocks, detail="no limit any more")
        return judging.judge_counts(line)

    def _lead(
        self,
        search: Search,
        compared: Compared,
        lost: _LostBound,
        limits: Limits,
        count_again: Callable[[int], list[CountsOfBoth]],
    ) -> Lead:
        if lost.what != _LOST_ITS_LIMIT and _has_a_new_test(search, lost.new):
            limits = limits.only_listing("a new or edited test fetches these rows, so they may be wanted")
        send = lost.new
        line = first_line(
            self.name, compared.test, lost.rows.parent, lost.rows.patch, limits, function=send.function, unit="rows"
        )
        line = structs.replace(
            line,
            causes=[Cause(function=send.function, line=send.line or None)] if send.function else [],
            evidence=[f"this statement has {lost.what}: {clip(send.shape, thresholds.MOST_CHARACTERS_OF_A_SHAPE)}"],
        )

        def take(count: int) -> list[Sample]:
            return [_rows_of(send, pair.parent, pair.patch) for pair in count_again(count)]

        suspects = targets_under(search, compared, send.statement)
        return Lead(line, take, is_timed=False, may_block=limits.blocks_from is not None, suspects=suspects)


def _replaces_a_loop(search: Search, suspect: Suspect, old: Send, metric: str) -> bool:
    """With one row, the look-up of an N+1 that the patch mends seems a single statement that has lost its bound."""
    copies = more_rows.copies_for_a_loop(old, suspect.compared.parent.counts)
    with more_rows.with_more_rows(search, suspect, copies, metric) as ways:
        return any(way.counts.parent.in_one_call[old] > way.counts.patch.in_one_call[suspect.send] for way in ways)


def _keep_the_worst(compared: Compared, worst_by_label: dict[str, tuple[Compared, _LostBound]]) -> None:
    def rise(lost: _LostBound) -> float:
        return lost.rows.patch / max(1, lost.rows.parent)

    for lost in lost_bounds(compared.parent.counts, compared.patch.counts):
        known = worst_by_label.get(lost.new.label)
        if known is None or rise(lost) > rise(known[1]):
            worst_by_label[lost.new.label] = (compared, lost)


def lost_bounds(before: Counts, after: Counts) -> Iterator[_LostBound]:
    """Yields each read that the patch sends more often, in place of one that had a bound which it lacks."""
    for new in after.total:
        if not new.is_a_read or _times_sent(new, after) <= _times_sent(new, before):
            continue
        replaced = []
        for old in before.total:
            # One statement for many rows is rightly put in place of a look-up for each of them.
            replaces_a_loop = before.in_one_call[old] > after.in_one_call[new]
            has_become_rarer = _times_sent(old, after) < _times_sent(old, before)
            if old.is_a_read and not replaces_a_loop and old.statement == new.statement and has_become_rarer:
                replaced.append(old)
        limited = [old for old in replaced if _what_was_lost(old.shape, new.shape) == _LOST_ITS_LIMIT]
        likeliest = most_alike(new, limited) or most_alike(new, replaced)
        what = _what_was_lost(likeliest.shape, new.shape) if likeliest else ""
        if likeliest and what:
            yield _LostBound(likeliest, new, what, _rows_of(new, before, after))


def _times_sent(send: Send, counts: Counts) -> int:
    """Counts a shape under one statement of the test, from whichever line."""
    wanted = (send.shape, send.statement)
    return sum(count for other, count in counts.total.items() if (other.shape, other.statement) == wanted)


def _what_was_lost(old_shape: str, new_shape: str) -> str:
    if _AGGREGATE.match(new_shape) or _LIMIT.search(outside_brackets(new_shape)):
        return ""
    if _count(_LIMIT, new_shape) < _count(_LIMIT, old_shape):
        return _LOST_ITS_LIMIT
    if _LIMIT.search(new_shape):
        return ""
    if _AGGREGATE.match(old_shape):
        return _LOST_ITS_AGGREGATE
    if len(_CONDITION.findall(new_shape)) < len(_CONDITION.findall(old_shape)):
        return "lost a condition"
    return ""


def _rows_of(send: Send, before: Counts, after: Counts) -> Sample:
    """Returns the rows that the send's statement of the test fetches from its table, by the reads that differ."""
    table = table_of(send.shape)

    def rows_in(counts: Counts, other_counts: Counts) -> int:
        rows = 0
        for other, fetched in counts.rows.items():
            is_alike = other.statement == send.statement and table_of(other.shape) == table
            if is_alike and _times_sent(other, counts) > _times_sent(other, other_counts):
                rows += fetched
        return rows

    return Sample(rows_in(before, after), rows_in(after, before))


def _fullest_test(search: Search, label: str, rows_so_far: float) -> list[str]:
    """Returns the unedited test in which a send fetched the most rows in the user's run, if that is more."""
    rows_by_test = {}
    for counted in search.counted.values():
        if counted.is_unedited and counted.sent.rows.get(label, 0) > rows_so_far:
            rows_by_test[counted.test] = counted.sent.rows[label]
    return sorted(rows_by_test, key=lambda test: -rows_by_test[test])[:1]


def _has_a_new_test(search: Search, send: Send) -> bool:
    return any(send.label in counted.sent.rows and not counted.is_unedited for counted in search.counted.values())


def _is_done_in_python(search: Search, targets: Sequence[str], lost: _LostBound) -> bool:
    """Whether only the bound is gone, and the changed lines show that the project cuts or counts the rows itself."""
    if _which_rows(lost.old.shape) != _which_rows(lost.new.shape):
        return False
    removed, added = _removed_and_added_text(search, targets, lost.old)
    if lost.what == _LOST_ITS_AGGREGATE:
        return _count(_COUNTS_A_LIST, added) > _count(_COUNTS_A_LIST, removed)
    if _CUTS_A_LIST.search(added):
        return True
    # The cut may be further on, as in a paginator. The patch has then not asked for the limit to go.
    return bool(_MAKES_A_LIST.search(added)) and not _drops_a_limit(removed, added)


def _may_want_more_rows(search: Search, targets: Sequence[str], lost: _LostBound) -> bool:
    """Whether the changed lines take a limit or a condition away, and do not put one of Python's in its place."""
    removed, added = _removed_and_added_text(search, targets, lost.old)
    if _which_rows(lost.old.shape) != _which_rows(lost.new.shape):
        return _count(_FILTERS_A_LIST, added) <= _count(_FILTERS_A_LIST, removed)
    # Code that took a single row still needs no more, unless a new or edited test fetches several.
    still_needs_one_row = _TAKES_ONE_ROW.search(removed) and not _has_a_new_test(search, lost.new)
    return _drops_a_limit(removed, added) and not still_needs_one_row


def _drops_a_limit(removed: str, added: str) -> bool:
    return bool(_CUTS_A_LIST.search(removed)) or _count(_ASKS_FOR_A_LIMIT, removed) > _count(_ASKS_FOR_A_LIMIT, added)


def _removed_and_added_text(search: Search, targets: Sequence[str], old: Send) -> tuple[str, str]:
    """Returns the changed lines of these targets. A new one may be a removed function under another name."""
    removed_lines = []
    added_lines = []
    for name in targets:
        parent_numbers, patch_numbers = search.changed.targets[name].lines
        lines = search.changed_text.lines_of(path_in(name))
        removed_lines += [lines.removed.get(number, "") for number in sorted(parent_numbers or ())]
        added_lines += [lines.added.get(number, "") for number in sorted(patch_numbers or ())]
    if not search.changed.on_both_trees.issuperset(targets):
        for path in sorted({path_in(name) for name in (*targets, old.function)}):
            removed_lines += _removed_outside_all_targets(search, path)
    return "\n".join(removed_lines), "\n".join(added_lines)


def _removed_outside_all_targets(search: Search, path: str) -> list[str]:
    """Returns the lines of a file's removed functions and statements."""
    in_targets: set[int] = set()
    for name, numbers in search.changed.lines_on(PARENT).items():
        if path_in(name) == path:
            in_targets |= numbers
    removed = search.changed_text.lines_of(path).removed
    return [line for number, line in removed.items() if number not in in_targets]


def _count(pattern: re.Pattern[str], text: str) -> int:
    return len(pattern.findall(text))


def _which_rows(shape: str) -> str:
    """Returns a statement's tables and conditions."""
    _, _, from_the_tables_on = shape.upper().partition(" FROM ")
    return _ORDER.sub("", _LIMIT.sub("", from_the_tables_on))
