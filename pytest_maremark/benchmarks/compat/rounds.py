"""The calls that a test asks of pytest-benchmark's fixture."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Rounds:
    """The arguments of `benchmark.pedantic`. A plain `benchmark(...)` is one round of one call."""

    target: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    setup: Callable[[], Any] | None = None
    teardown: Callable[..., object] | None = None
    rounds: int = 1
    warmup_rounds: int = 0
    iterations: int = 1
    """Each round calls the target this many times."""
    is_whole_test: bool = False
    """The target is the test itself, which has the `benchmark` marker and does not take the fixture."""
    last_arguments: list[Any] = field(default_factory=list)
    """These are the arguments of the latest round, which `setup` may have made."""

    @property
    def iterators(self) -> list[Any]:
        """The arguments that are iterators, and so are good for one call only."""
        arguments = (*self.args, *self.kwargs.values(), *self.last_arguments)
        return [argument for argument in arguments if isinstance(argument, Iterator)]

    @property
    def has_setup_or_teardown(self) -> bool:
        return bool(self.setup or self.teardown)

    @contextlib.contextmanager
    def one_round(self) -> Iterator[tuple[Sequence[Any], Mapping[str, Any]]]:
        """Runs `setup`, yields the round's `args` and `kwargs`, and runs `teardown` unless the round raises."""
        args = self.args
        kwargs = self.kwargs
        made_by_setup = self.setup() if self.setup else None
        if made_by_setup:
            if args or kwargs:
                raise TypeError("Can't use `args` or `kwargs` if `setup` returns the arguments.")
            args, kwargs = made_by_setup
        self.last_arguments = [*args, *kwargs.values()]
        yield args, kwargs
        if self.teardown:
            self.teardown(*args, **kwargs)
