"""Where a run took place: the interpreter, the libraries and the machine. No environment variables are read."""

import datetime
import gc
import platform
import sys
import time
from importlib import metadata
from typing import Any

import msgspec

from pytest_maremark import system

_RECORDED_LIBRARIES = ("pytest", "hypothesis", "numpy")


class Environment(msgspec.Struct, kw_only=True):
    """Where a run took place. Only `semantic` and `performance` decide whether two runs are comparable."""

    semantic: dict[str, Any] = {}
    """What may change a check's result."""
    performance: dict[str, Any] = {}
    """What may change a benchmark's time."""
    provenance: dict[str, Any] = {}
    """What only tells where and when the record was made."""


def capture() -> Environment:
    """Returns the environment of this process."""
    clock = time.get_clock_info("perf_counter")
    semantic = {
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": f"{sys.platform} {platform.machine()}",
    }
    for library in _RECORDED_LIBRARIES:
        semantic[library] = metadata.version(library)
    performance = {
        "cpu": system.cpu_model(),
        "threads": len(system.usable_cores()),
        "gc": _garbage_collector_settings(),
        "clock": clock.implementation,
    }
    # The host's name is left out, since records are often published, and it may name a person or a private network.
    provenance = {"time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")}
    return Environment(semantic=semantic, performance=performance, provenance=provenance)


def _garbage_collector_settings() -> str:
    if not gc.isenabled():
        return "off"
    return " ".join(str(threshold) for threshold in gc.get_threshold())


def differences(first: Environment, second: Environment) -> list[tuple[str, Any, Any]]:
    """Returns the fields that make two runs incomparable, each as its name, its first value and its second value."""
    semantic = _differing_fields(first.semantic, second.semantic)
    performance = _differing_fields(first.performance, second.performance)
    return semantic + performance


def _differing_fields(first: dict[str, Any], second: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    differing = []
    for name in sorted(first.keys() | second.keys()):
        if first.get(name) != second.get(name):
            differing.append((name, first.get(name), second.get(name)))
    return differing
