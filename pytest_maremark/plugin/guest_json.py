"""`--benchmark-json`: a record's times in pytest-benchmark's format, which dashboards read."""

import platform
from collections.abc import Callable
from typing import Any

import pytest

from ..record.contents import Record
from ..trees import documents
from .guest_fixture import Stats

FORMAT_VERSION = "5.1.0"


def write_if_asked(config: pytest.Config, read: Callable[[], Record]) -> None:
    target = getattr(config.option, "benchmark_json", None)
    if not target:
        return
    if hasattr(target, "close"):  # pytest-benchmark's own option opens the file
        target.close()
        target = target.name
    documents.write_text(config.invocation_params.dir / target, documents.as_json(_convert(read())))


def ignored_options(config: pytest.Config) -> list[str]:
    """These promise a file or a check, so that silence would be taken for success."""
    names = ("save", "autosave", "compare", "compare_fail", "histogram", "cprofile")
    flags = [f"--benchmark-{name}".replace("_", "-") for name in names if config.getoption(f"benchmark_{name}", None)]
    advice = "--maremark-against compares, and --benchmark-json saves"
    return [f"ignored: {', '.join(flags)}; {advice}"] if flags else []


def _convert(record: Record) -> dict[str, Any]:
    run = record.runs[0]
    benchmarks = []
    for case in record.cases.values():
        described = case.description
        times = case.times()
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
                    "options": {"disable_gc": False, "timer": "perf_counter", "warmup": True},
                    "stats": {
                        **Stats([line.own_us / 1e6 for line in lines]),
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
