"""How `pytest --maremark` ends: its exit status, its part of the terminal's summary, and pytest's JUnit file.

The *record* is the run's file of events. Its *audit* lists as `foreign` the project's modules that were imported from
outside the tree. A *shard* is the share of the items that one CI job runs.
"""

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.recording import Recording
from pytest_maremark.runner.console import encodable

from .uncollected import COLLECTION_TALLY

RAN_TO_THE_END = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
"""The exit statuses of a pytest that was not cut short by an interruption or an error."""


class Ending(NamedTuple):
    """The exit status of a run, with any remarks for its summary."""

    exit_status: int
    remarks: Sequence[str] = ()
    """These tell the user of a cause that pytest's own output does not show."""


def why_it_stopped_early(session: pytest.Session, pytest_status: int) -> str:
    """Returns the reason for the end of the record, which is empty if the run was complete."""
    reason_to_stop = session.shouldfail or session.shouldstop
    if reason_to_stop:
        return str(reason_to_stop)
    return "" if pytest_status in RAN_TO_THE_END else "it was interrupted"


def ending_of(record: Record, session: pytest.Session, pytest_status: int, items_in_all_shards: int) -> Ending:
    """Decides the exit status of a run that reached its end, which may be stricter than pytest's own."""
    for audit in record.lines.all(events.Audit):
        if audit.foreign:
            remark = f"the project was imported from outside this tree: {audit.foreign[0]}"
            return Ending(pytest.ExitCode.TESTS_FAILED, [remark])
    if any(line.status != "pass" for line in record.lines.all(events.Property)):
        return Ending(pytest.ExitCode.TESTS_FAILED)
    if _has_measured_anything(record) or pytest_status == pytest.ExitCode.TESTS_FAILED:
        return Ending(pytest_status)
    if items_in_all_shards > len(session.items):  # The other shards have the rest.
        return Ending(pytest.ExitCode.OK)

    remarks = ["nothing was measured: no benchmark or property was selected, or all were skipped"]
    explanation = session.config.stash[COLLECTION_TALLY].why_nothing_is_timed(session.items)
    if explanation:
        remarks.append(explanation)
    return Ending(pytest.ExitCode.NO_TESTS_COLLECTED, remarks)


def _has_measured_anything(record: Record) -> bool:
    if record.lines.all(events.Property):
        return True
    return any(case.times() or case.all(events.Cost) for case in record.cases.values())


def write_summary(
    config: pytest.Config, terminal: pytest.TerminalReporter, recording: Recording, remarks: Sequence[str]
) -> None:
    """Prints the table of results, each remark once, and where the record is."""
    table_lines = []
    if recording.record.cases:
        from pytest_maremark.report.results import results_of
        from pytest_maremark.report.terminal import table

        table_lines = table(results_of(recording.record))
    terminal.section("maremark")
    shown_path = recording.path
    with contextlib.suppress(ValueError):
        shown_path = shown_path.relative_to(config.invocation_params.dir)
    distinct_remarks = dict.fromkeys(remarks)
    for line in (*table_lines, *distinct_remarks, f"record: {shown_path}"):
        terminal.write_line(encodable(line, sys.stdout.encoding))


def junit_path(config: pytest.Config) -> Path:
    """Returns where pytest writes its JUnit file. Without that option, the result is a folder."""
    option = getattr(config.option, "xmlpath", None) or ""
    return config.invocation_params.dir / Path(os.path.expandvars(option)).expanduser()


def mask_junit_file(path: Path, recording: Recording) -> None:
    """Masks the secrets in the file that pytest has written. A file without any is left as it is."""
    from pytest_maremark.report.junit import added_to_junit

    masked_text = added_to_junit(path.read_bytes(), None, recording.censor.mask)
    if masked_text:
        path.write_text(masked_text, encoding="utf-8")
