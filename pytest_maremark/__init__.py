"""Is this change right, and is it slower?

This module holds the names that users import. pytest imports it on every start, so each name is loaded only when it is
asked for. pytest's own way in is `plugin/entry.py`, and docs/architecture.md describes the folders.

PYTEST_DONT_REWRITE: worker processes import this package before pytest starts.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .benchmarks.fixture.bench import Bench
    from .benchmarks.implementations import Unsupported, command, implementation, isolated, stateful
    from .measuring.timing.metric import Metric
    from .measuring.values.workload import Workload
    from .record.events import Rise
    from .record.policy import Policy, load_policy
    from .record.sinks import JsonlSink, MemorySink, StreamSink, TeeSink

__all__ = [
    "Bench",
    "JsonlSink",
    "MemorySink",
    "Metric",
    "Policy",
    "Rise",
    "StreamSink",
    "TeeSink",
    "Unsupported",
    "Workload",
    "command",
    "implementation",
    "isolated",
    "load_policy",
    "stateful",
]

_NAMES_BY_MODULE = {
    "measuring.timing.metric": ("Metric",),
    "record.events": ("Rise",),
    "benchmarks.implementations": ("Unsupported", "command", "implementation", "isolated", "stateful"),
    "measuring.values.workload": ("Workload",),
    "benchmarks.fixture.bench": ("Bench",),
    "record.policy": ("Policy", "load_policy"),
    "record.sinks": ("JsonlSink", "MemorySink", "StreamSink", "TeeSink"),
}


def __getattr__(name: str) -> Any:
    """Imports the module that defines a public name, and returns what it defines."""
    for module_name, public_names in _NAMES_BY_MODULE.items():
        if name in public_names:
            module = import_module(f"{__name__}.{module_name}")
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
