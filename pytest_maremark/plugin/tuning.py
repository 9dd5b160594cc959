"""`bench.tune`: the default candidate is a benchmark like any other, and `--maremark` also searches."""

import contextlib
import numbers
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pytest

from ..experiment.implementations import Implementation, as_implementation
from ..experiment.oracles import OracleFailed
from ..experiment.study import BenchmarkCall, Study
from ..experiment.tuning.arena import Arena, Budget, Candidates, TuningDataset
from ..record.policy import Policy, fallback, scale_key
from ..record.protocol import PROTOCOLS
from ..record.text import as_plain, printable
from .attempts import Attempt
from .benchmarks import describe, run_benchmark, seeds_for, sources_for
from .context import loop_of

DEFAULT = "default"


class Tuned(NamedTuple):
    best: dict[str, Any]
    """The choice, if its gain was confirmed over all scales; else the default."""
    confirmed: bool
    policy: Policy


@dataclass(kw_only=True)
class Request:
    candidates: Candidates
    budget: Budget
    workload: Any
    scales: list[Any] | None
    holdout: list[Any]
    holdout_workload: Any
    oracle: Callable[..., Any] | None
    check: Callable[[Any, Any], object] | None

    def __post_init__(self) -> None:
        if self.scales is None and self.holdout:
            raise ValueError("holdout lists scales, so it needs scales= too")
        if self.scales is not None and not (self.scales and callable(self.workload)):
            raise TypeError("scales lists at least one scale, and workload is then a function of the scale")
        keys = list(map(scale_key, [*(self.scales or ()), *self.holdout]))
        if len(set(keys)) < len(keys):
            raise ValueError("a scale is given twice; a held-out scale must play no part in the search")

    def places(self, *, held_out: bool) -> Iterator[tuple[Any, Any]]:
        """Scales, each with its argument."""
        other = self.holdout_workload
        workload = other if held_out and other is not None else self.workload
        if held_out and other is None and not self.holdout:
            return
        if self.scales is None or not callable(workload):
            yield None, workload
        else:
            yield from ((scale, workload(scale)) for scale in (self.holdout if held_out else []) or self.scales)


def run_tuning(attempt: Attempt, request: Request) -> Tuned:
    __tracebackhide__ = True
    candidates, context = request.candidates, attempt.context
    default = candidates.default()
    parameters = candidates.space.parameters(default)
    implementation = as_implementation(candidates.build(**parameters))
    with contextlib.ExitStack() as stack:
        datasets = _Datasets(attempt, request, implementation, stack)
        searched, held_out = datasets.at("search", held_out=False), datasets.at("holdout", held_out=True)
        # The gate judges the default, at the last scale.
        datasets.run_default(searched[-1].study)
        if not attempt.task.is_plain_run:
            plain = {name: as_plain(value) for name, value in parameters.items()}
            return Tuned(parameters, False, fallback(plain, "only pytest --maremark searches"))
        from ..experiment.tuning.tuner import DefaultFailed, tune

        case = describe(attempt, implementations=[])
        arena = Arena(
            case.case,
            candidates,
            request.budget,
            PROTOCOLS[case.protocol],
            loop_of(context.config),
            attempt.emit,
            context.settings.outliers,
        )
        fresh = [*datasets.at("confirmation", held_out=False), *held_out]
        try:
            result, best = tune(arena, default, searched, fresh, case.margin)
        except DefaultFailed as failure:
            pytest.fail(printable(str(failure)), pytrace=False)
    attempt.emit(result)
    return Tuned(candidates.space.parameters(best), result.confirmed, result.policy)


@dataclass
class _Datasets:
    attempt: Attempt
    request: Request
    default: Implementation
    stack: contextlib.ExitStack
    made: int = 0

    def at(self, purpose: str, *, held_out: bool) -> list[TuningDataset]:
        """New datasets, on each of which the default has been validated."""
        __tracebackhide__ = True
        datasets = []
        for scale, argument in self.request.places(held_out=held_out):
            key, seeds = scale_key(scale), seeds_for(self.attempt)
            asked = BenchmarkCall(
                implementations={DEFAULT: self.default},
                args=[argument],
                oracle=as_implementation(self.request.oracle or self.default),
                check=self.request.check,
                sources=sources_for(self.attempt),
            )
            seeds = seeds._replace(case=f"{seeds.case} {purpose} {key}")
            study = Study(self.attempt.item.nodeid, asked, seeds, lambda event: None)
            self.stack.callback(study.close)
            try:
                study.validate(shrink=False)
            except OracleFailed as failure:
                if self.request.oracle:
                    raise
                pytest.fail(printable(str(failure).replace("the oracle", f"at {key}, the default candidate")), False)
            if not all(study.valid(dataset) for dataset in range(study.datasets)):
                self.attempt.lines.clear()
                self.run_default(study)  # which shrinks the input, and records the failure
                pytest.fail(printable(f"the default candidate is not valid at {key}"), pytrace=False)
            number = float(scale) if isinstance(scale, numbers.Real) and not isinstance(scale, bool) else None
            for dataset in range(study.datasets):
                self.made += 1
                datasets.append(TuningDataset(study, dataset, key, number, held_out, self.made))
        return datasets

    def run_default(self, study: Study) -> None:
        __tracebackhide__ = True
        run_benchmark(self.attempt, replace(study.asked, implementations={DEFAULT: self.default}), study.seeds)
