"""`Workload`: an argument that is made from a seed, and set up afresh as often as the experiment needs."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

if TYPE_CHECKING:
    import numpy as np

Setup = Literal["call", "batch", "implementation", "dataset"]
"""How often a workload is set up afresh."""

_MOST_DATASETS = 1000
"""Each dataset is made, validated and timed by itself, so a larger number is taken for a mistake."""


@dataclass(frozen=True)
class Workload:
    """Stands in for one argument of a benchmark, or for a fixture of a property.

    `materialize(rng)` makes the data. `clone(data)` and then `prepare(data)` return what the
    implementation receives, and `reset(prepared)` undoes it, also after an error. `setup` says how
    often those three run, and `time_setup` puts them inside the timer. `datasets` draws several inputs.
    """

    materialize: Callable[["np.random.Generator"], Any]
    _: KW_ONLY
    clone: Callable[[Any], Any] | None = None
    prepare: Callable[[Any], Any] | None = None
    reset: Callable[[Any], object] | None = None
    setup: Setup | None = None
    time_setup: bool = False
    datasets: int = 1

    @property
    def policy(self) -> Setup | None:
        """How often the workload is set up: as `setup` says, or else for each call if there is a step to run."""
        if self.setup:
            return self.setup
        return "call" if self._has_setup_steps else None

    @property
    def _has_setup_steps(self) -> bool:
        return bool(self.clone or self.prepare or self.reset)

    def verify(self) -> None:
        """Raises `TypeError` or `ValueError` if the fields make no sense.

        It is called when the workload is used, so that a mistake fails the test and not the import.
        """
        for name in ("materialize", "clone", "prepare", "reset"):
            step = getattr(self, name)
            is_left_out = step is None and name != "materialize"
            if not is_left_out and not callable(step):
                raise TypeError(f"Workload: {name} must be a function, not {type(step).__name__}")

        policies = get_args(Setup)
        if self.setup is not None and self.setup not in policies:
            raise ValueError(f"Workload: setup is one of {', '.join(policies)}; got {self.setup!r}")
        if (self.setup or self.time_setup) and not self._has_setup_steps:
            raise ValueError("Workload: setup and time_setup need a clone, prepare or reset to act on")
        if self.time_setup and self.policy not in ("call", "batch"):
            raise ValueError("Workload: time_setup needs setup='call' or 'batch'; others run before any timing")
        if not isinstance(self.datasets, int) or not 1 <= self.datasets <= _MOST_DATASETS:
            raise ValueError(f"Workload: datasets is a whole number from 1 to {_MOST_DATASETS}; got {self.datasets!r}")

    @contextlib.contextmanager
    def prepared(self, data: Any) -> Iterator[Any]:
        """Clones and prepares the data for the block, and resets it afterwards."""
        value = self.clone(data) if self.clone else data
        if self.prepare:
            value = self.prepare(value)
        try:
            yield value
        finally:
            if self.reset:
                self.reset(value)
