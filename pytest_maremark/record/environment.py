"""Where a run took place. No environment variables are read."""

import datetime
import gc
import platform
import sys
import time
from importlib import metadata
from typing import Any

import msgspec

from pytest_maremark import system


class Environment(msgspec.Struct, kw_only=True):
    """Only `semantic` and `performance` decide whether two runs are comparable."""

    semantic: dict[str, Any] = {}
    performance: dict[str, Any] = {}
    provenance: dict[str, Any] = {}


def capture() -> Environment:
    clock = time.get_clock_info("perf_counter")
    return Environment(
        semantic={
            "python": f"{platform.python_implementation()} {platform.python_version()}",
            "platform": f"{sys.platform} {platform.machine()}",
            **{name: metadata.version(name) for name in ("pytest", "hypothesis", "numpy")},
        },
        performance={
            "cpu": system.cpu_model(),
            "threads": len(system.usable_cores()),
            "gc": " ".join(map(str, gc.get_threshold())) if gc.isenabled() else "off",
            "clock": clock.implementation,
        },
        provenance={
            "host": platform.node(),
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        },
    )


def differences(one: Environment, other: Environment) -> list[tuple[str, Any, Any]]:
    """The fields that make two runs incomparable, each with both values."""
    return [
        (key, left.get(key), right.get(key))
        for left, right in ((one.semantic, other.semantic), (one.performance, other.performance))
        for key in sorted(left.keys() | right.keys())
        if left.get(key) != right.get(key)
    ]
