"""`Workload`: an argument that is made from a seed, and set up afresh as often as the experiment needs."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

if TYPE_CHECKING:
    import numpy as np

Setup = Literal["call", "batch", "implementation", "dataset"]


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
        return self.setup or ("call" if self.clone or self.prepare or self.reset else None)

    def verify(self) -> None:
        """Called on use, so that a mistake fails the test and not the import."""
        for name in ("materialize", "clone", "prepare", "reset"):
            step = getattr(self, name)
            if not callable(step) and (step is not None or name == "materialize"):
                raise TypeError(f"Workload: {name} must be a function, not {type(step).__name__}")
        if self.setup not in (None, *get_args(Setup)):
            raise ValueError(f"Workload: setup is one of {', '.join(get_args(Setup))}; got {self.setup!r}")
        if (self.setup or self.time_setup) and not (self.clone or self.prepare or self.reset):
            raise ValueError("Workload: setup and time_setup need a clone, prepare or reset to act on")
        if self.time_setup and self.policy not in ("call", "batch"):
            raise ValueError("Workload: time_setup needs setup='call' or 'batch'; others run before any timing")
        if not isinstance(self.datasets, int) or not 1 <= self.datasets <= 1000:
            raise ValueError(f"Workload: datasets is a whole number from 1 to 1000; got {self.datasets!r}")

    @contextlib.contextmanager
    def prepared(self, data: Any) -> Iterator[Any]:
        """Clone and prepare on the way in, and reset on the way out."""
        value = self.clone(data) if self.clone else data
        if self.prepare:
            value = self.prepare(value)
        try:
            yield value
        finally:
            if self.reset:
                self.reset(value)
