"""Blocking findings as GitHub's workflow commands, which it shows at their lines of a pull request."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from pytest_maremark.record.decision import BenchmarkFinding, CostFinding, Decision
from pytest_maremark.record.text import clip, printable
from pytest_maremark.report import verdict
from pytest_maremark.source.reach.units import units_of


def annotations(decision: Decision, repository: Path, project: str) -> Iterator[str]:
    """`project` is the folder that test ids start from."""
    for problem in decision.incomplete:
        yield _command("error", {"title": "maremark: incomplete"}, problem)
    for row in (row for row in verdict.rows(decision) if row.blocks):
        finding = row.finding
        places: list[tuple[str, int | None]] = [
            (one.path, one.line) for one in decision.spec_edits if finding.id in one.properties and one.line
        ]
        if isinstance(finding, BenchmarkFinding | CostFinding):
            places += [(one.function.partition("::")[0], one.line) for one in finding.causes[:1] if one.line]
        path, _, name = finding.id.partition("[")[0].partition("::")
        path = Path(project, path).as_posix()
        places.append((path, _line_of(repository / path, name.replace("::", "."))))
        text = "\n".join([row.text, *(": ".join(filter(None, pair)) for pair in row.details)])
        for path, line in places:
            place = {"file": path, "line": str(line or 1)} if (repository / path).is_file() else {}
            title = f"maremark: {finding.reason} {row.name}"
            yield _command("notice" if finding.covered else "error", place | {"title": title}, text.strip() or title)


def _line_of(file: Path, name: str) -> int | None:
    with contextlib.suppress(OSError):
        return next((one.node.lineno for one in units_of("", file.read_bytes()) or () if one.name == name), None)
    return None


def _command(level: str, properties: dict[str, str], message: str) -> str:
    def escaped(text: str) -> str:
        return "%0A".join(printable(line).replace("%", "%25") for line in clip(text).split("\n"))

    pairs = (f"{key}={escaped(text).replace(':', '%3A').replace(',', '%2C')}" for key, text in properties.items())
    return f"::{level} {','.join(pairs)}::{escaped(message)}"
