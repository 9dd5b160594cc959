"""The document as a pull-request comment: the verdict first, and within GitHub's size limit.

The body is made of *blocks*, each a line or a whole fenced passage. A comment that is too long is cut between two.

The *document* (`document.py`) holds all that a report shows of a run. An *account* is what pytest prints of a failure,
and a *witness class* is one way in which a property fails (`correctness.py`).
"""

import html
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_maremark.record.decision import Decision
from pytest_maremark.record.events import command_of
from pytest_maremark.record.text import clip, printable

from . import overview, terminal, tunings
from .document import Document, summary
from .findings import Detail, Row, rows_of
from .folding import fold
from .wording import join_nonempty

# GitHub refuses a comment of more than 65,536 characters. This many bytes leave room for the note that it was cut.
_MAX_BYTES = 60_000
# The most findings for which pytest's account of the failure is shown, since accounts are long.
_MAX_ACCOUNTS = 8
# The most characters of one text of the user's, so that no single one uses up the comment.
_MAX_TEXT_LENGTH = 600
# A command, or a cell in the table of failures, may have this many characters, since it is of little use if it is cut.
_MAX_LONG_TEXT_LENGTH = 2000
# Markdown's shortest fence has this many backticks.
_SHORTEST_FENCE = 3

# This matches each character that Markdown could act on.
_ACTIVE_CHARACTER = re.compile(
    r"""
      [\\`*~|$]
    | (?<![^\W_])_ | _(?![^\W_])    # An underscore inside a word is inert.
    | (?<=\])[(\[]                  # So is a bracket that no link target follows.
    | :(?=//) | (?<=www)\.          # GitHub makes a link of a bare address.
    """,
    re.VERBOSE,
)


def as_markdown(document: Document, saved_as: str | None = None) -> str:
    """Returns the comment. `saved_as` is the decision's file, if it has one."""
    decision = document.decision
    if decision:
        title = overview.headline(decision).replace("  ", ": ")
        body = _decision_blocks(decision, saved_as)
        closing = _review_note(decision)
    else:
        title = summary(document)
        body = _result_blocks(document)
        closing = []
    opening = [f"## {title}", f"<!-- {document.schema_version} -->", ""]
    if document.partial:
        opening += ["**Partial:** the run did not finish.", ""]

    room = _MAX_BYTES - len("\n".join(opening + closing).encode())
    text = "\n".join(opening + _cut_to_fit(list(body), room) + closing)
    without_repeated_blank_lines = re.sub(r"\n{3,}", "\n\n", text)
    return without_repeated_blank_lines.rstrip() + "\n"


def _cut_to_fit(blocks: list[str], room: int) -> list[str]:
    """Returns the first blocks that fit into `room` bytes, with a note if any are left out."""
    for index, block in enumerate(blocks):
        room -= len(block.encode()) + len("\n")
        if room < 0:
            note = f"{len(blocks) - index:,} more lines do not fit here; the HTML report has them."
            return [*blocks[:index], "", note]
    return blocks


def _code(text: str, limit: int = _MAX_TEXT_LENGTH) -> str:
    """Makes a text of the user's inert. Inside `<code>`, GitHub also leaves @names, #numbers and :emoji: alone."""
    if not text:
        return ""
    escaped = html.escape(printable(clip(text, limit)), quote=False)
    inert = _ACTIVE_CHARACTER.sub(lambda match: f"&#{ord(match[0])};", escaped)
    return f"<code>{inert}</code>"


def _fenced(text: str, language: str) -> str:
    """Returns a block of code, whose fence is longer than any run of backticks within it."""
    longest_run = max((len(run) for run in re.findall(r"`+", text)), default=0)
    fence = "`" * max(_SHORTEST_FENCE, longest_run + 1)
    lines = [printable(line) for line in text.expandtabs().split("\n")]
    return "\n".join([fence + language, *lines, fence])


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yields the lines of a table, or only a blank line if it has no rows."""
    if rows:
        yield ""
        yield f"| {' | '.join(headings)} |"
        yield "|---" * len(headings) + "|"
    for row in rows:
        yield f"| {' | '.join(row)} |"
    yield ""


def _review_note(decision: Decision) -> list[str]:
    lines = [overview.REVIEW_NOTE_TITLE]
    lines += [_code(line) for line in overview.review_note(decision)]
    # Two spaces at the end of a line are Markdown's line break.
    return ["", "  \n".join(lines)]


def _decision_blocks(decision: Decision, saved_as: str | None) -> Iterator[str]:
    for line in (*decision.incomplete, *overview.remarks(decision)):
        yield f"- {_code(line)}"
    yield ""
    yield overview.routine_summary(decision)
    yield ""
    next_step = overview.next_step(decision, saved_as)
    if next_step.command:
        yield f"{next_step.advice} {_code(next_step.command)}. {overview.IF_DOWNLOADED}"
    else:
        yield next_step.advice

    rows, folds = fold(rows_of(decision), where_the_rest_is="the page lists them")
    yield from _table(("Finding", "Test", "Detail"), [_finding_cells(row) for row in rows])
    for sentence in folds:
        yield f"- {_code(sentence)}"
    for row in rows:
        for detail in filter(_needs_a_block, row.details):
            yield ""
            yield f"{_code(row.name)}, {detail.label}:\n\n{_fenced(detail.text, 'python')}"
    rows_with_accounts = [row for row in rows if row.accounts]
    for row in rows_with_accounts[:_MAX_ACCOUNTS]:
        for account in row.accounts:
            yield ""
            yield f"{_code(row.name)}, {account.label}:\n\n{_fenced(account.text, 'text')}"

    for edit in decision.spec_edits:
        yield ""
        yield f"{_code(overview.edit_title(edit))}\n\n{_fenced(edit.diff, 'diff')}"

    change_cells = []
    for change in overview.sorted_changes(decision):
        change_cells.append([_code(change.id), str(change.benchmarks), str(change.properties), str(change.tests)])
    yield from _table(("Change", "Benchmarks", "Properties", "Tests"), change_cells)


def _needs_a_block(detail: Detail) -> bool:
    """Whether it is source to paste that a cell of the table would cut or join."""
    return detail.is_to_be_pasted and (len(detail.text) > _MAX_TEXT_LENGTH or "\n" in detail.text)


def _finding_cells(row: Row) -> list[str]:
    label = f"**{row.label}**" if row.blocks and not row.finding.covered else row.label
    lines = [_code(row.text)]
    for detail in row.details:
        if _needs_a_block(detail):
            continue
        on_one_line = detail.text.replace("\n", "; ")
        lines.append(join_nonempty(": ", (detail.label, _code(on_one_line))))
    if row.reproduce and row.blocks:
        lines.append(f"reproduce: {_code(row.reproduce, _MAX_LONG_TEXT_LENGTH)}")
    return [label, _code(row.name), join_nonempty("<br>", lines)]


def _result_blocks(document: Document) -> Iterator[str]:
    """Yields the body for a record that has no decision."""
    failure_cells = []
    for failure in _failures(document):
        failure_cells.append([_code(text, _MAX_LONG_TEXT_LENGTH) for text in failure])
    yield from _table(("Failed", "Why", "Reproduce"), failure_cells)

    names = terminal.names_of(document.cases, document.crossovers)
    for crossover in document.crossovers:
        yield f"- {_code(names[crossover.case])}: {_code(terminal.crossover_text(crossover))}"

    for tuning in document.tunings:
        yield f"- {_code(tuning.case)}: {_code(tunings.headline(tuning))}"
        for label, text in tunings.facts(tuning):
            fact = f"{label}: {text}"
            yield f"  - {_code(fact)}"

    timing_cells = []
    for benchmark, implementation, time, *other_cells in terminal.timing_cells(document.cases, names):
        verdict = join_nonempty("  ", other_cells)
        timing_cells.append([_code(benchmark), _code(implementation), _code(time), _code(verdict)])
    yield from _table(("Benchmark", "Implementation", "Time", "Verdict"), timing_cells)


class _Failure(NamedTuple):
    name: str
    reason: str
    command: str


def _failures(document: Document) -> Iterator[_Failure]:
    """Yields the failed tests, then the wrong implementations, and then each way in which a property failed."""
    for name, reason in document.problems:
        yield _Failure(name, reason, command="")
    for wrong in document.differential.failures:
        reason = f"{wrong.reason}; input: {wrong.minimal_input}"
        yield _Failure(f"{wrong.case} {wrong.implementation}", reason, command_of(wrong))
    for row in document.properties.rows:
        for witness_class in row.witnesses:
            counts = row.counts["run"]
            failure = witness_class.failure
            message = failure.message if failure else witness_class.witness
            yield _Failure(row.id, f"{counts['fail']} of {counts['seeds']} seeds: {message}", command_of(failure))
