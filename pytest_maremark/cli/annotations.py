"""Findings as GitHub's workflow commands, which it shows at their lines of a pull request.

A *finding* is the gate's result for one check. One that blocks is an error, unless a signed ticket covers it. That one
is a notice, as are a change of behaviour that no test shows, a weakened test, and changed lines that no test runs.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_maremark.record.decision import BenchmarkFinding, CostFinding, Decision, DifferenceFinding, Finding
from pytest_maremark.record.text import clip, printable
from pytest_maremark.report.differences import caveat_for, rows_in
from pytest_maremark.report.findings import rows_of
from pytest_maremark.source.reach.units import units_of


class _Place(NamedTuple):
    path: str
    """The file, relative to the repository."""
    line: int | None


def annotations(decision: Decision, repository: Path, project: str) -> Iterator[str]:
    """Yields the commands to print. `project` is the folder of the repository that test ids start from."""
    for problem in decision.incomplete:
        yield _workflow_command("error", {"title": "maremark: incomplete"}, problem)
    for row in rows_of(decision):
        finding = row.finding
        is_untested_difference = isinstance(finding, DifferenceFinding) and not finding.tested
        if not (row.blocks or is_untested_difference or getattr(finding, "is_weakened", False)):
            continue
        level = "error" if row.blocks and not finding.covered else "notice"
        title = f"maremark: {finding.reason} {row.name}"
        message = "\n".join([row.text, *row.detail_lines]).strip() or title
        for place in _places_of(finding, decision, repository, project):
            properties = {}
            if (repository / place.path).is_file():
                properties["file"] = place.path
                properties["line"] = str(place.line or 1)
            properties["title"] = title
            yield _workflow_command(level, properties, message)
    for change in decision.changes:
        for first, last in rows_in(change.unrun_lines):
            properties = {"file": change.id.partition("::")[0], "line": str(first), "endLine": str(last)}
            yield _workflow_command(
                "notice", properties | {"title": "maremark"}, f"No test runs these changed lines{caveat_for([change])}."
            )


def _places_of(finding: Finding, decision: Decision, repository: Path, project: str) -> list[_Place]:
    """Returns where a finding is shown: at the edits to its spec, at its main cause, and at the check itself."""
    if isinstance(finding, DifferenceFinding):
        return [_Place(finding.function.partition("::")[0], finding.line)]
    places = []
    for edit in decision.spec_edits:
        if finding.id in edit.properties and edit.line:
            places.append(_Place(edit.path, edit.line))

    if isinstance(finding, BenchmarkFinding | CostFinding) and finding.causes:
        main_cause = finding.causes[0]
        if main_cause.line:
            cause_path, _, _ = main_cause.function.partition("::")
            places.append(_Place(cause_path, main_cause.line))

    id_without_parameters, _, _ = finding.id.partition("[")
    path_in_project, _, test_name = id_without_parameters.partition("::")
    test_path = Path(project, path_in_project).as_posix()
    test_line = _line_of_definition(repository / test_path, test_name.replace("::", "."))
    places.append(_Place(test_path, test_line))
    return places


def _line_of_definition(file: Path, dotted_name: str) -> int | None:
    """Returns the line that defines a name, or None if the file is unreadable, is not Python, or lacks it."""
    with contextlib.suppress(OSError):
        units = units_of("", file.read_bytes()) or []
        for unit in units:
            if unit.name == dotted_name:
                return unit.node.lineno
    return None


def _workflow_command(level: str, properties: dict[str, str], message: str) -> str:
    assignments = [f"{key}={_escaped_property(text)}" for key, text in properties.items()]
    return f"::{level} {','.join(assignments)}::{_escaped_message(message)}"


def _escaped_message(text: str) -> str:
    """Returns the text on one line, with the escapes that GitHub reads, so that it cannot begin another command."""
    lines = [printable(line).replace("%", "%25") for line in clip(text).split("\n")]
    return "%0A".join(lines)


def _escaped_property(text: str) -> str:
    """Escapes the text like a message, and also the characters that would end a property of the command."""
    return _escaped_message(text).replace(":", "%3A").replace(",", "%2C")
