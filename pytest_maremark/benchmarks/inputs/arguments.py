"""The arguments of one dataset, and how each reaches an implementation."""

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
    data: Any
    keyword: str | None = None
    workload: Workload | None = None
    copied: bool = False
    """A call changes the data, and no clone protects it: every timed call gets a copy."""
    deep: bool = False
    """The copy is of its ordinary objects too."""

    def copy(self) -> Any:
        return deep_copy(self.data) if self.deep else fresh_copy(self.data)

    @property
    def policy(self) -> Setup | None:
        return "call" if self.copied else self.workload.policy if self.workload else None

    @property
    def needs_guard(self) -> bool:
        """Whether it is up to us to keep one call's changes from the next."""
        return self.workload is None or (not self.workload.clone and self.workload.policy in (None, "call"))

    @property
    def brackets_calls(self) -> bool:
        return self.workload is not None and bool(
            self.workload.prepare or self.workload.reset or self.workload.time_setup
        )

    def clone(self) -> Any:
        return self.workload.clone(self.data) if self.workload and self.workload.clone else self.copy()

    def prepared(self) -> contextlib.AbstractContextManager[Any]:
        data = self.copy() if self.copied else self.data
        return self.workload.prepared(data) if self.workload else contextlib.nullcontext(data)


@dataclass
class Inputs:
    arguments: list[Argument]

    @classmethod
    def materialize(cls, args: Sequence[Any], kwargs: Mapping[str, Any], seeds: Seeds, dataset: int = 0) -> "Inputs":
        arguments = []
        given: list[tuple[str | None, Any]] = [*((None, value) for value in args), *kwargs.items()]
        for index, (keyword, value) in enumerate(given):
            if isinstance(value, Workload):
                rng = seeds.rng(f"argument {index}", dataset=dataset % value.datasets)
                arguments.append(Argument(value.materialize(rng), keyword, value))
            else:
                arguments.append(Argument(value, keyword))
        return cls(arguments)

    @property
    def data(self) -> list[Any]:
        return [argument.data for argument in self.arguments]

    def with_data(self, data: Sequence[Any]) -> "Inputs":
        return Inputs([replace(old, data=new) for old, new in zip(self.arguments, data, strict=True)])

    def with_changed_objects(self, pristine: Mapping[int, Any]) -> "Inputs":
        return Inputs(
            [
                replace(one, data=pristine[index], copied=True, deep=True) if index in pristine else one
                for index, one in enumerate(self.arguments)
            ]
        )

    def private_copy(self) -> "Inputs":
        """Inputs that a call may change without harm."""
        return self.with_data(
            [one.data if one.workload and one.workload.clone else one.copy() for one in self.arguments]
        )

    @contextlib.contextmanager
    def prepared(self) -> Iterator[list[Any]]:
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(argument.prepared()) for argument in self.arguments]

    def split(self, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        named = list(zip(self.arguments, values, strict=True))
        return (
            [value for argument, value in named if argument.keyword is None],
            {argument.keyword: value for argument, value in named if argument.keyword is not None},
        )

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.data)

    def __str__(self) -> str:
        return ", ".join(f"{one.keyword}={show(one.data)}" if one.keyword else show(one.data) for one in self.arguments)
