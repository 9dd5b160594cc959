"""`--benchmark-json` and `--benchmark-save`: a record's times in pytest-benchmark's format, which dashboards read."""

import platform
from pathlib import Path
from typing import Any

import pytest

from pytest_maremark.record import documents
from pytest_maremark.record.contents import Record
from pytest_maremark.record.events import old_version_id

from .stats import statistics_of

FORMAT_VERSION = "5.1.0"


def write_if_asked(config: pytest.Config, record: Record) -> None:
    here, targets = config.invocation_params.dir, []
    if target := config.getoption("benchmark_json", None):
        if hasattr(target, "close"):  # pytest-benchmark's own option opened the file before 5.2
            target.close()
            target = target.name
        targets.append(here / target)
    if label := config.getoption("benchmark_save", None) or config.getoption("benchmark_autosave", None):
        storage = str(config.getoption("benchmark_storage", None) or ".benchmarks").removeprefix("file://")
        targets.append(_next_saved_run(here / storage, "maremark" if label is True else label))
    text = documents.as_json(_convert(record)) if targets else ""
    for target in targets:
        documents.write_text(target, text)


def _next_saved_run(storage: Path, label: str) -> Path:
    version = ".".join(platform.python_version_tuple()[:2])
    folder = storage / f"{platform.system()}-{platform.python_implementation()}-{version}-{platform.architecture()[0]}"
    numbers = [int(path.name[:4]) for path in folder.glob("[0-9][0-9][0-9][0-9]_*")]
    return folder / f"{max(numbers, default=0) + 1:04}_{Path(label).name}.json"


def _convert(record: Record) -> dict[str, Any]:
    run = record.runs[0]
    benchmarks = []
    old_versions = {old_version_id(one.id) for one in run.plan.benchmarks}
    for case in (case for case in record.cases.values() if case.id not in old_versions):
        described = case.description
        times = case.times_alone()
        for name, lines in ((name, times[name]) for name in described.implementations if name in times):
            suffix = f" {name}" if len(described.implementations) > 1 else ""
            short = case.id.removeprefix(described.function.rpartition("::")[0] + "::")
            benchmarks.append(
                {
                    "group": described.group,
                    "name": (described.label or short) + suffix,
                    "fullname": case.id + suffix,
                    "params": described.parameters or None,
                    "param": short.partition("[")[2][:-1] or None,
                    "extra_info": described.extra_info,
                    "options": {"disable_gc": False, "timer": described.timer or "perf_counter", "warmup": True},
                    "stats": {
                        **statistics_of(seconds := [line.own_us / 1e6 for line in lines]),
                        "data": seconds,
                        "iterations": lines[0].iterations,
                    },
                }
            )
    return {
        "machine_info": {
            "node": run.environment.provenance.get("host"),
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
        },
        "commit_info": {"id": run.tree.revision or "unversioned", "dirty": run.tree.dirty},
        "benchmarks": benchmarks,
        "datetime": run.environment.provenance.get("time"),
        "version": FORMAT_VERSION,
    }
