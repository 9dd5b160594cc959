"""Is this change right, and is it slower?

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

# pytest imports this package on every start, so each name is loaded only when it is asked for.
_HOMES = {
    "measuring.timing.metric": ("Metric",),
    "record.events": ("Rise",),
    "benchmarks.implementations": ("Unsupported", "command", "implementation", "isolated", "stateful"),
    "measuring.values.workload": ("Workload",),
    "benchmarks.fixture.bench": ("Bench",),
    "record.policy": ("Policy", "load_policy"),
    "record.sinks": ("JsonlSink", "MemorySink", "StreamSink", "TeeSink"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
