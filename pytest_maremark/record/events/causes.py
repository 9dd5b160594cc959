"""The lines that say where a benchmark spends its time, and which changes are to blame for a difference."""

# msgspec gives each line its own empty list or dict, but ruff cannot see that an imported base class is a Struct.
# ruff: noqa: RUF012

from typing import Annotated

from msgspec import Meta, Struct

from .base import Count, Event, Microseconds

BENCHMARK_ITSELF = "the benchmark"
"""The name of the outermost caller in a profile."""


class Calls(Struct, array_like=True, frozen=True):
    """How often one function calls another in one call of a benchmark, and how long that takes under the profiler."""

    caller: str
    callee: str
    count: Annotated[float, Meta(ge=0, le=1e15)]
    """This is a mean over many calls of the benchmark, so it need not be whole."""
    total_us: Microseconds


class Profile(Event, tag="profile", kw_only=True, frozen=True):
    """Which functions call which in one benchmark of a plain run."""

    check: str
    implementation: str
    calls: list[Calls]


class Cause(Struct, kw_only=True, frozen=True):
    """A change that is blamed for a difference in time or in another cost."""

    function: str
    """The id of the change."""
    share: Annotated[float, Meta(ge=0, le=1)] | None = None
    """The change's share of the time that was added or saved."""
    line: Count | None = None
    detail: str = ""


class Explanation(Event, tag="explanation", kw_only=True, frozen=True):
    """Why a benchmark is slower or faster, with its profile on each side. `causes` is empty if none was found."""

    check: str
    implementation: str | None = None
    first_call: bool = False
    old_version: bool = False
    causes: list[Cause] = []
    parent: list[Calls] = []
    patch: list[Calls] = []
