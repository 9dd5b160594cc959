"""Scoring the differences that the search has recorded. Each function gets one finding of each kind."""

from pytest_maremark.record import events
from pytest_maremark.record.decision import DifferenceFinding
from pytest_maremark.record.sides import RecordedSide, command_to_judge


def judge_differences(parent: RecordedSide, patch: RecordedSide) -> list[DifferenceFinding]:
    """Returns first those that no test shows. They block only if the patch was declared to be a refactoring."""
    if not {run.pairing for run in patch.runs} <= {run.pairing for run in parent.runs}:
        return []  # The patch was compared with another parent.
    blocks = patch.is_a_refactoring
    options = ["--maremark-refactoring"] if blocks else []
    lines = patch.record.lines.all(events.Behaviour)
    # Each shard has its own tests, and may have found the same difference.
    tested = {(line.function, line.kind) for line in lines if line.tests}

    findings: dict[tuple[str, str], DifferenceFinding] = {}
    for line in sorted(lines, key=lambda line: (not line.tests, not line.pin, len(line.call), line.call, line.check)):
        finding = DifferenceFinding(
            id=line.check,
            reason="behaviour_changed" if blocks else "behaviour_differs",
            decision="reject" if blocks else None,
            function=line.function,
            line=line.line,
            kind=line.kind,
            call=line.call,
            parent=line.parent,
            patch=line.patch,
            pin=line.pin,
            tested=(line.function, line.kind) in tested,
            tests=line.tests,
            blocks=blocks,
            detail=_in_words(line),
            code=line.code,
            reproduce=command_to_judge(parent, patch, [line.check], *options),
        )
        findings.setdefault((line.function, line.kind), finding)
    return sorted(findings.values(), key=lambda finding: (finding.tested, finding.kind == "message", finding.name))


def _in_words(line: events.Behaviour) -> str:
    error_before = line.parent.removeprefix("raises ")
    before = f"was {line.parent}" if error_before == line.parent else f"raised {error_before}"
    after = f"now {line.patch}" if line.patch.startswith("raises ") else f"is now {line.patch}"
    _, _, last_line = line.call.rpartition("\n")  # The lines before it define what it uses.
    return f"{last_line} {before}, and {after}"
