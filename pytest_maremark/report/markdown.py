"""The document as a pull-request comment: the verdict first, and within GitHub's size limit."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from pytest_maremark.record.decision import Decision
from pytest_maremark.record.events import command_of
from pytest_maremark.record.text import clip, printable

from . import terminal, units, verdict
from .document import Document, summary

MAX_BYTES = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""
MAX_ACCOUNTS = 8
# An underscore inside a word is inert, and so is a bracket that no link target follows.
_ACTIVE = re.compile(r"[\\`*~|$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]|:(?=//)|(?<=www)\.")


def code(text: str, limit: int = 600) -> str:
    """Users' text. Inside `<code>`, GitHub also leaves @names, #numbers and :emoji: alone."""
    escaped = html.escape(printable(clip(text, limit)), quote=False)
    return f"<code>{_ACTIVE.sub(lambda found: f'&#{ord(found[0])};', escaped)}</code>" if text else ""


def as_markdown(document: Document, saved_as: str | None = None) -> str:
    decision = document.decision
    answer = verdict.headline(decision).replace("  ", ": ") if decision else summary(document)
    lines = [f"## {answer}", f"<!-- {document.schema_version} -->", ""]
    if document.partial:
        lines += ["**Partial:** the run did not finish.", ""]
    closing = _review_note(decision) if decision else []
    room = MAX_BYTES - len("\n".join(lines + closing).encode())
    body = _gate(decision, saved_as) if decision else _results(document)
    for line in body:
        room -= len(line.encode()) + 1
        if room < 0:
            lines += ["", f"{sum(1 for _ in body) + 1:,} more lines do not fit here; the HTML report has them."]
            break
        lines.append(line)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines + closing)).rstrip() + "\n"


def _review_note(decision: Decision) -> list[str]:
    return ["", "  \n".join([verdict.REVIEW_NOTE_TITLE, *map(code, verdict.review_note(decision))])]


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    for number, row in enumerate(rows):
        if number == 0:
            yield from ("", f"| {' | '.join(head)} |", "|---" * len(head) + "|")
        yield f"| {' | '.join(row)} |"
    yield ""


def _gate(decision: Decision, saved_as: str | None) -> Iterator[str]:
    yield from (f"- {code(line)}" for line in (*decision.incomplete, *verdict.remarks(decision)))
    yield from ("", verdict.routine_summary(decision), "")
    advice, command = verdict.next_step(decision, saved_as)
    yield f"{advice} {code(command)}. {verdict.IF_DOWNLOADED}" if command else advice
    yield from _table(("Finding", "Test", "Detail"), map(_finding, verdict.rows(decision)))
    for row in [row for row in verdict.rows(decision) if row.accounts][:MAX_ACCOUNTS]:
        for label, text in row.accounts:
            yield from ("", f"{code(row.name)}, {label}:\n\n{_fenced(text, 'text')}")
    for edit in decision.spec_edits:
        yield from ("", f"{code(verdict.edit_title(edit))}\n\n{_fenced(edit.diff, 'diff')}")
    yield from _table(
        ("Change", "Benchmarks", "Properties", "Tests"),
        ([code(one.id), *map(str, (one.benchmarks, one.properties, one.tests))] for one in verdict.changes(decision)),
    )


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", text)), default=0))
    return "\n".join([fence + language, *map(printable, text.expandtabs().split("\n")), fence])


def _finding(row: verdict.Row) -> list[str]:
    details = [f"{label}: {code(text.replace(chr(10), '; '))}".removeprefix(": ") for label, text in row.details]
    command = f"reproduce: {code(row.reproduce, 2000)}" if row.reproduce and row.blocks else ""
    label = f"**{row.label}**" if row.blocks and not row.finding.covered else row.label
    return [label, code(row.name), "<br>".join(filter(None, (code(row.text), *details, command)))]


def _results(document: Document) -> Iterator[str]:
    failures = [(name, reason, "") for name, reason in document.problems]
    for one in document.differential.failures:
        failures.append(
            (f"{one.case} {one.implementation}", f"{one.reason}; input: {one.minimal_input}", command_of(one))
        )
    for row in document.properties.rows:
        for witness in row.witnesses:
            failure, counts = witness.failure, row.counts["run"]
            text = f"{counts['fail']} of {counts['seeds']} seeds: {failure.message if failure else witness.witness}"
            failures.append((row.id, text, command_of(failure)))
    yield from _table(("Failed", "Why", "Reproduce"), ([code(cell, 2000) for cell in row] for row in failures))
    names = units.short_names([one.case for one in document.cases] + [one.case for one in document.crossovers])
    yield from (f"- {code(names[one.case])}: {code(terminal.crossover_text(one))}" for one in document.crossovers)
    for tuning in document.tunings:
        yield f"- {code(tuning.case)}: {code(terminal.tuning_headline(tuning))}"
        yield from (f"  - {code(f'{label}: {text}')}" for label, text in terminal.tuning_facts(tuning))
    rows = terminal.rows_of(document.cases, names)
    yield from _table(
        ("Benchmark", "Implementation", "Time", "Verdict"),
        ([*map(code, row[:3]), code("  ".join(filter(None, row[3:])))] for row in rows),
    )
