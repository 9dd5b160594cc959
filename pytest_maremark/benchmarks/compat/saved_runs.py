"""`--benchmark-json` and `--benchmark-save`: a record's times in pytest-benchmark's format, which dashboards read."""

import platform
from pathlib import Path
from typing import Any

import pytest

from pytest_maremark.record import documents
from pytest_maremark.record.contents import CaseRecord, Record
from pytest_maremark.record.events import Observation, Run, old_version_id

from .stats import statistics_of

_FORMAT_VERSION = "5.1.0"
"""The files have the format of this version of pytest-benchmark."""
_RUN_NUMBER_DIGITS = 4
"""pytest-benchmark begins the name of each saved run with a number of this many digits."""


def write_if_asked(config: pytest.Config, record: Record) -> None:
    """Writes the record's times to each file that pytest-benchmark's flags ask for."""
    files = _files_asked_for(config)
    if not files:
        return
    text = documents.as_json(_in_their_format(record))
    for file in files:
        documents.write_text(file, text)


def _files_asked_for(config: pytest.Config) -> list[Path]:
    working_folder = config.invocation_params.dir
    files = []
    json_file = config.getoption("benchmark_json", None)
    if json_file:
        if hasattr(json_file, "close"):  # Before version 5.2, pytest-benchmark's own option opens the file.
            json_file.close()
            json_file = json_file.name
        files.append(working_folder / json_file)

    label = config.getoption("benchmark_save", None) or config.getoption("benchmark_autosave", None)
    if label:
        if label is True:  # Our stand-in for `--benchmark-autosave` is a plain switch.
            label = "maremark"
        storage = str(config.getoption("benchmark_storage", None) or ".benchmarks").removeprefix("file://")
        files.append(_next_saved_run(working_folder / storage, label))
    return files


def _next_saved_run(storage: Path, label: str) -> Path:
    """Returns the file for a new run, such as `Linux-CPython-3.11-64bit/0003_label.json` in the storage folder."""
    major, minor, _ = platform.python_version_tuple()
    bits, _ = platform.architecture()
    folder = storage / f"{platform.system()}-{platform.python_implementation()}-{major}.{minor}-{bits}"
    earlier_runs = folder.glob("[0-9]" * _RUN_NUMBER_DIGITS + "_*")
    last_number = max((int(file.name[:_RUN_NUMBER_DIGITS]) for file in earlier_runs), default=0)
    return folder / f"{last_number + 1:0{_RUN_NUMBER_DIGITS}}_{Path(label).name}.json"


def _in_their_format(record: Record) -> dict[str, Any]:
    """Returns the content of a saved run, with an entry for each implementation that has times."""
    run = record.runs[0]
    # The gate may also time the parent's version of a benchmark that the patch rewrote. That is no test of this tree.
    old_versions = {old_version_id(planned.id) for planned in run.plan.benchmarks}
    entries = []
    for case in record.cases.values():
        if case.id in old_versions:
            continue
        times = case.times_alone()
        for name in case.description.implementations:
            if name in times:
                entries.append(_entry_for(case, name, times[name]))
    return {
        "machine_info": _machine_info(run),
        "commit_info": {"id": run.tree.revision or "unversioned", "dirty": run.tree.dirty},
        "benchmarks": entries,
        "datetime": run.environment.provenance.get("time"),
        "version": _FORMAT_VERSION,
    }


def _entry_for(case: CaseRecord, implementation: str, observations: list[Observation]) -> dict[str, Any]:
    """Describes one implementation as a benchmark of its own, since their format knows no implementations."""
    description = case.description
    suffix = f" {implementation}" if len(description.implementations) > 1 else ""
    module_and_classes = description.function.rpartition("::")[0]
    test_name = case.id.removeprefix(module_and_classes + "::")
    parameter_id = test_name.partition("[")[2][:-1]  # This is what stands between the brackets.
    seconds = [line.own_us / 1e6 for line in observations]
    return {
        "group": description.group,
        "name": (description.label or test_name) + suffix,
        "fullname": case.id + suffix,
        "params": description.parameters or None,
        "param": parameter_id or None,
        "extra_info": description.extra_info,
        "options": {"disable_gc": False, "timer": description.timer or "perf_counter", "warmup": True},
        "stats": {**statistics_of(seconds), "data": seconds, "iterations": observations[0].iterations},
    }


def _machine_info(run: Run) -> dict[str, Any]:
    return {
        "node": platform.node(),
        "processor": platform.processor(),
        "machine": platform.machine(),
        "system": platform.system(),
        "release": platform.release(),
        "python_implementation": platform.python_implementation(),
        "python_version": platform.python_version(),
        "cpu": {
            "brand_raw": run.environment.performance.get("cpu"),
            "count": run.environment.performance.get("threads"),
        },
    }
