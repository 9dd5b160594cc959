"""The arguments of one dataset, and how each of them reaches an implementation.

A *dataset* is one set of inputs for a benchmark. A `Workload` stands in for an argument: it makes the data from a seed,
and may `clone`, `prepare` and `reset` it around the calls (see `measuring/values/workload.py`).
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_maremark.measuring.timing.seeds import Seeds
from pytest_maremark.measuring.values.plain_data import deep_copy, fingerprint, fresh_copy
from pytest_maremark.measuring.values.workload import Setup, Workload
from pytest_maremark.record.text import show


@dataclass
class Argument:
    """One argument of a benchmark: a value that the test gave, or the data that a `Workload` made."""

    data: Any
    keyword: str | None = None
    workload: Workload | None = None
    is_copied: bool = False
    """A call changes the data, and no `clone` protects it, so every timed call gets a copy."""
    needs_deep_copy: bool = False
    """A copy must include the ordinary objects in the data, and not only its containers and arrays."""

    @property
    def policy(self) -> Setup | None:
        """Says how often the argument is set up anew. It is None if every call can get the same data."""
        if self.is_copied:
            return "call"
        if self.workload:
            return self.workload.policy
        return None

    @property
    def needs_guard(self) -> bool:
        """Says whether it is up to us to keep one call's changes from the next.

        It is not if the workload clones its data, or asks that several calls share it.
        """
        if self.workload is None:
            return True
        return not self.workload.clone and self.workload.policy in (None, "call")

    @property
    def has_steps_around_calls(self) -> bool:
        """Says whether its setup must enclose each call, so that it cannot be done for many calls in advance."""
        if self.workload is None:
            return False
        return bool(self.workload.prepare or self.workload.reset or self.workload.time_setup)

    @property
    def has_timed_setup(self) -> bool:
        return bool(self.workload and self.workload.time_setup)

    def copy(self) -> Any:
        """Returns our copy of the data."""
        if self.needs_deep_copy:
            return deep_copy(self.data)
        return fresh_copy(self.data)

    def clone(self) -> Any:
        """Returns the workload's clone of the data, or our copy if there is no `clone`."""
        if self.workload and self.workload.clone:
            return self.workload.clone(self.data)
        return self.copy()

    def prepared(self) -> contextlib.AbstractContextManager[Any]:
        """Returns a context that gives the value for an implementation, and resets it afterwards."""
        data = self.copy() if self.is_copied else self.data
        if self.workload:
            return self.workload.prepared(data)
        return contextlib.nullcontext(data)

    def __str__(self) -> str:
        if self.keyword:
            return f"{self.keyword}={show(self.data)}"
        return show(self.data)


@dataclass
class Inputs:
    """All the arguments of one dataset. A *position* is an index into them, also for an argument with a keyword."""

    arguments: list[Argument]

    @classmethod
    def materialize(cls, args: Sequence[Any], kwargs: Mapping[str, Any], seeds: Seeds, dataset: int = 0) -> "Inputs":
        """Makes one dataset from what the test passed. Each `Workload` is replaced by the data that it makes."""
        keywords_and_values: list[tuple[str | None, Any]] = [(None, value) for value in args]
        keywords_and_values.extend(kwargs.items())
        arguments = []
        for position, (keyword, value) in enumerate(keywords_and_values):
            if isinstance(value, Workload):
                # A workload with fewer datasets than another argument's repeats them.
                rng = seeds.rng(f"argument {position}", dataset=dataset % value.datasets)
                arguments.append(Argument(value.materialize(rng), keyword, workload=value))
            else:
                arguments.append(Argument(value, keyword))
        return cls(arguments)

    @property
    def data(self) -> list[Any]:
        return [argument.data for argument in self.arguments]

    @property
    def needs_deep_copy(self) -> bool:
        return any(argument.needs_deep_copy for argument in self.arguments)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.data)

    def positions_set_up_for_each(self, policy: Setup) -> list[int]:
        """Returns the positions of the arguments that are set up anew for each call, each batch, and so on."""
        return [position for position, argument in enumerate(self.arguments) if argument.policy == policy]

    def with_data(self, data: Sequence[Any]) -> "Inputs":
        """Returns the same arguments, with other data at every position."""
        pairs = zip(self.arguments, data, strict=True)
        return Inputs([replace(argument, data=new_data) for argument, new_data in pairs])

    def with_deep_copies_of(self, pristine: Mapping[int, Any]) -> "Inputs":
        """Returns inputs that give each call a deep copy of the pristine data at these positions."""
        arguments = list(self.arguments)
        for position, data in pristine.items():
            arguments[position] = replace(arguments[position], data=data, is_copied=True, needs_deep_copy=True)
        return Inputs(arguments)

    def private_copy(self) -> "Inputs":
        """Returns inputs that a call may change without harm."""
        data = []
        for argument in self.arguments:
            if argument.workload and argument.workload.clone:
                data.append(argument.data)  # It is cloned when it is prepared.
            else:
                data.append(argument.copy())
        return self.with_data(data)

    @contextlib.contextmanager
    def prepared(self) -> Iterator[list[Any]]:
        """Gives the value of each argument for one call, and resets them all afterwards."""
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(argument.prepared()) for argument in self.arguments]

    def as_args_and_kwargs(self, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Sorts one value for each position into the positional and the keyword arguments of a call."""
        args = []
        kwargs = {}
        for argument, value in zip(self.arguments, values, strict=True):
            if argument.keyword is None:
                args.append(value)
            else:
                kwargs[argument.keyword] = value
        return args, kwargs

    def __str__(self) -> str:
        return ", ".join(str(argument) for argument in self.arguments)
