"""The `bench` fixture."""

import functools
import math
import numbers
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal

import pytest

from ..experiment.awaiting import as_the_caller_expects
from ..experiment.implementations import as_implementation
from ..experiment.study import BenchmarkCall
from ..record.text import clip
from .attempts import attempt_of
from .benchmarks import lone_call, run_benchmark, seeds_for

if TYPE_CHECKING:
    import numpy as np

    from .tuning import Tuned


class Bench:
    """Validates under plain pytest, and also times under `--maremark`. A test uses it once."""

    def __init__(self, item: pytest.Item) -> None:
        self._attempt = attempt_of(item)
        self._seeds = seeds_for(self._attempt)
        self._used = False

    @functools.cached_property
    def rng(self) -> "np.random.Generator":
        """This case's generator: the same on every run, and on both sides of the gate."""
        return self._seeds.rng("case")

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Benchmark one function, and return the result of its first call."""
        __tracebackhide__ = True
        return self._run(sys._getframe(1), lone_call(function, args, kwargs))

    def compare(
        self,
        implementations: Mapping[str, Callable[..., Any]],
        /,
        *args: Any,
        oracle: Callable[..., Any] | None = None,
        check: Callable[[Any, Any], object] | None = None,
        relation: Callable[[Any, Any], object] | None = None,
        examples: Any = None,
        shrink: Callable[[Any], Iterable[Any]] | None = None,
        validate: Literal["dataset", "batch"] = "dataset",
        max_ratio: Mapping[str, float] | None = None,
        work: tuple[float, str] | None = None,
        fold: Callable[..., Any] | None = None,
        synchronize: Callable[[], object] | None = None,
        timer: Callable[[], float] | None = None,
    ) -> Any:
        """Validate and time implementations of one job. The first is the baseline; its result is returned."""
        __tracebackhide__ = True
        if not isinstance(implementations, Mapping) or not implementations:
            raise TypeError("bench.compare takes a dict of implementations by name, the baseline first")
        if not all(isinstance(name, str) and name == clip(name, 200) for name in implementations):
            raise TypeError("bench.compare: an implementation's name is a string of at most 200 characters")
        for name, limit in (max_ratio or {}).items():
            if name not in list(implementations)[1:] or not 0 < limit < 1e30:
                raise ValueError(f"max_ratio maps an implementation after the first to a ratio above 0; got {name!r}")
        if validate not in ("dataset", "batch"):
            raise ValueError(f"validate is 'dataset' or 'batch'; got {validate!r}")
        if len(implementations) == 1 and (relation or (oracle is None and (check or validate == "batch"))):
            raise ValueError("with one implementation, there is nothing to check it against; give an oracle")
        if work is not None and not _is_work(work):
            raise ValueError(f"work is an amount above 0 and its unit, such as (4096, 'B'); got {work!r}")
        asked = BenchmarkCall(
            implementations={name: as_implementation(one) for name, one in implementations.items()},
            args=args,
            oracle=as_implementation(oracle) if oracle is not None else None,
            check=check,
            relation=relation,
            examples=examples,
            shrink=shrink,
            validate=validate,
            fold=fold,
            synchronize=synchronize,
            timer=timer,
        )
        limits = {name: float(limit) for name, limit in (max_ratio or {}).items()}
        return self._run(sys._getframe(1), asked, max_ratio=limits, work=(float(work[0]), work[1]) if work else None)

    def tune(
        self,
        build: Callable[..., Callable[..., Any]],
        space: Mapping[str, Iterable[Any]],
        /,
        *,
        workload: Any,
        scales: Iterable[Any] | None = None,
        where: Callable[..., object] | None = None,
        holdout: Iterable[Any] = (),
        holdout_workload: Any = None,
        oracle: Callable[..., Any] | None = None,
        check: Callable[[Any, Any], object] | None = None,
        cost: Callable[..., float] | None = None,
        max_cost: float | None = None,
        max_candidates: int | None = None,
        max_measurements: int | None = None,
        max_seconds: float = 60,
    ) -> "Tuned":
        """Search `space` for the fastest `build(**candidate)`, and confirm it against the first valid point.

        `workload(scale)` gives the one argument at each scale; without `scales`, `workload` is that argument.
        """
        __tracebackhide__ = True
        from ..experiment.tuning.arena import Budget, Candidates
        from ..experiment.tuning.space import Space
        from .tuning import Request, run_tuning

        self._claim()
        limits = {"max_candidates": max_candidates, "max_measurements": max_measurements, "max_seconds": max_seconds}
        for name, limit in limits.items():
            if (limit is not None or name == "max_seconds") and not (isinstance(limit, int | float) and limit > 0):
                raise ValueError(f"{name} is a number above 0; got {limit!r}")
        if max_cost is not None and cost is None:
            raise ValueError("max_cost needs cost=, which says what each candidate costs")
        request = Request(
            candidates=Candidates(Space(space, where), build, cost, max_cost),
            budget=Budget(max_seconds, max_measurements or math.inf, max_candidates and int(max_candidates)),
            workload=workload,
            scales=None if scales is None else list(scales),
            holdout=list(holdout),
            holdout_workload=holdout_workload,
            oracle=oracle,
            check=check,
        )
        return run_tuning(self._attempt, request)

    def _claim(self) -> None:
        if self._used:
            raise RuntimeError("a test is one benchmark: use bench.compare, or parametrize the test")
        self._used = True

    def _run(self, caller: FrameType, asked: BenchmarkCall, **fields: Any) -> Any:
        __tracebackhide__ = True
        self._claim()
        return as_the_caller_expects(caller, functools.partial(run_benchmark, self._attempt, asked, **fields))


def _is_work(work: Any) -> bool:
    pair = isinstance(work, Sequence) and len(work) == 2
    return pair and isinstance(work[0], numbers.Real) and 0 < float(work[0]) < 1e30 and isinstance(work[1], str)
