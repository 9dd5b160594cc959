"""One benchmark of a test: describe it, validate it, have it timed, and fail the item if need be."""

import contextlib
import dataclasses
import enum
import functools
import inspect
import numbers
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from ..experiment.held import Sources
from ..experiment.implementations import as_implementation
from ..experiment.lazy import is_lazy
from ..experiment.seeds import Seeds
from ..experiment.study import BenchmarkCall, Study
from ..experiment.timer import undisturbed
from ..experiment.work import Observer, Ran
from ..record import events
from ..record.contents import CaseRecord
from ..record.events import Case
from ..record.protocol import PROTOCOLS
from ..record.text import clip, show
from .attempts import Attempt
from .kinds import options_of, timer_of
from .metrics import metrics_for
from .planning import digest_of_timed_spec, relative

_CONTAINERS = ("builtins", "collections", "array", "numpy", "_io")


def seeds_for(attempt: Attempt) -> Seeds:
    suite, _, case = attempt.item.nodeid.partition("::")
    return Seeds(attempt.context.settings.seeds[0], suite, case)


def sources_for(attempt: Attempt) -> Sources:
    return Sources(str(attempt.item.path), _top_level_names(attempt.context.root))


@functools.cache
def _top_level_names(root: Path) -> frozenset[str]:
    return frozenset(file.parent.name for layout in ("*", "src/*") for file in root.glob(f"{layout}/__init__.py"))


def observer_for(attempt: Attempt) -> Observer | None:
    is_test_code = Sources(str(attempt.item.path)).is_test_code

    @functools.cache
    def is_spec(file: str) -> bool:
        return not file or is_test_code(file) or attempt.context.layout.is_spec(relative(attempt.context, file))

    task = attempt.task
    return Observer(str(attempt.context.root), is_test_code, is_spec, task.traces_spec) if task.outlines_work else None


def note_timed_spec(attempt: Attempt, ran: set[Ran]) -> None:
    if attempt.task.traces_spec:
        attempt.labels["timed_spec"] = digest_of_timed_spec(attempt.context, attempt.item, ran)


def note_first_call(attempt: Attempt, name: str, own_ns: int) -> None:
    # Under a tracer, such as coverage's, it has no true time.
    if sys.gettrace() is None:
        attempt.emit(events.FirstCall(case=attempt.item.nodeid, implementation=name, elapsed_us=own_ns / 1000))


def name_of(function: Any) -> str:
    function = getattr(function, "function", function)
    return clip(str(getattr(function, "__name__", None) or type(function).__name__).strip("<>"), 200)


def lone_call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> BenchmarkCall:
    """Arguments that hide in a partial or behind a method, as in `data.sort`, need fresh copies too."""
    if isinstance(function, functools.partial) and type(function) is functools.partial:
        args, kwargs = (*function.args, *args), {**function.keywords, **kwargs}
        function = function.func
    name, owner = name_of(function), getattr(function, "__self__", None)
    is_method = isinstance(function, types.BuiltinMethodType) and not isinstance(owner, types.ModuleType | type | None)
    if is_method and type(owner).__module__ in _CONTAINERS and not is_lazy(owner):
        unbound = getattr(type(owner), name, None)
        if inspect.ismethoddescriptor(unbound):
            function, args = unbound, (owner, *args)
    return BenchmarkCall(implementations={name: as_implementation(function)}, args=args, kwargs=kwargs, lone=True)


def describe(attempt: Attempt, **fields: Any) -> Case:
    item, context = attempt.item, attempt.context
    options = options_of(item)
    metrics_for(item, context.settings)  # a wrong one fails the test, as a wrong marker does
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    numeric = [
        name
        for name, value in parameters.items()
        if isinstance(value, numbers.Real) and not isinstance(value, bool) and abs(value) < 1e30  # type: ignore[operator]
    ]
    if options.scale is not None and options.scale not in numeric:
        raise ValueError(f"the maremark marker: scale={options.scale!r} is not a numeric parameter of this test")
    scale = options.scale or (numeric[0] if len(numeric) == 1 else None)
    return Case(
        case=item.nodeid,
        function=item.nodeid.removesuffix(item.name) + getattr(item, "originalname", item.name),
        parameters={name: _parameter_text(item, name, value) for name, value in parameters.items()},
        scale=scale,
        scale_value=float(parameters[scale]) if scale else None,
        margin=context.settings.margin if options.margin is None else options.margin,
        error_rate=attempt.task.error_rate,
        protocol=options.protocol or context.settings.protocol,
        **fields,
    )


def _parameter_text(item: Any, name: str, value: Any) -> str:
    """Text that the test's id does not show may be secret. The place in the list of parameters stands for it."""
    if isinstance(value, types.FunctionType | type) and value.__name__ != "<lambda>":
        return value.__name__
    if isinstance(value, str) and value.encode("unicode_escape").decode() in item.name:
        return clip(value, 80)
    text = show(value, 80)
    return (
        text
        if "..." not in text and _holds_no_text(value)
        else f"{type(value).__name__} #{item.callspec.indices[name]}"
    )


def _holds_no_text(value: Any) -> bool:
    if isinstance(value, tuple | list | set | frozenset):
        return all(map(_holds_no_text, value))
    return (
        value is None or isinstance(value, numbers.Number | enum.Enum | range) or type(value).__name__.endswith("DType")
    )


def run_benchmark(attempt: Attempt, asked: BenchmarkCall, seeds: Seeds | None = None, **fields: Any) -> Any:
    __tracebackhide__ = True
    attempt.making_inputs.close()
    asked = dataclasses.replace(asked, timer=asked.timer or timer_of(attempt.item), known=attempt.task.known)
    if attempt.context.recording or not asked.lone:  # or else there is only one call
        asked.sources = sources_for(attempt)
    study = Study(attempt.item.nodeid, asked, seeds or seeds_for(attempt), attempt.emit, observer_for(attempt))
    with contextlib.closing(study):
        already = len(attempt.lines)
        study.validate()
        first = next(iter(study.seen[0].calls.values()))
        case = describe(attempt, **study.describe(), **fields)
        attempt.lines.insert(already, case)
        note_timed_spec(attempt, {one for call in study.seen[0].calls.values() for one in call.ran})
        if asked.lone and first.outcome.kind == "unsupported":
            pytest.skip(f"unsupported: {first.outcome.detail}")
        if asked.lone and first.outcome.error is not None:
            attempt.status = "fail"
            raise first.outcome.error
        if attempt.task.timing and any(study.valid(dataset) for dataset in range(study.datasets)):
            if not (case.timer or case.endless):
                for name in study.valid(0):
                    note_first_call(attempt, name, study.seen[0].calls[name].own_ns)
            attempt.task.timing(attempt, study, case)
            if attempt.task.is_plain_run:
                with undisturbed():
                    study.repeat_work()
                    study.count_work()
        elif attempt.task.call_again and not study.failures:
            attempt.task.call_again(PROTOCOLS[case.protocol], study)
    if study.failures:
        attempt.fail(
            "invalid",
            "\n".join(_explain(line) for line in attempt.lines if isinstance(line, events.ValidationFailure)),
        )
    _enforce_limits(attempt, case)
    return first.returned


def _explain(failure: events.ValidationFailure) -> str:
    against = {"reference": " against the oracle", "baseline": " against the baseline"}.get(failure.oracle, "")
    what = f"is wrong{against}" if failure.actual_kind in ("value", "flagged") else "failed"
    steps = f" (shrunk in {len(failure.shrink_path)} steps)" if failure.shrink_path else ""
    details = {
        f"input{steps}": failure.minimal_input,
        "expected": failure.expected,
        "actual": failure.actual if failure.expected else "",
        "stdout": failure.stdout.strip(),
        "stderr": failure.stderr.strip(),
    }
    lines = [f"  {label}: {text}" for label, text in details.items() if text]
    return "\n".join([f"{failure.implementation} {what}: {failure.reason}", *lines])


def _enforce_limits(attempt: Attempt, case: Case) -> None:
    __tracebackhide__ = True
    if not case.max_ratio or not attempt.task.timing:
        return
    from ..analysis.comparisons import compare

    for one in compare(CaseRecord(case.case, attempt.lines), attempt.context.settings.outliers):
        if one.over_limit:
            attempt.fail(
                "over_limit",
                f"{one.implementation} takes {one.ratio:.3g} times as long as {one.baseline} "
                f"[{one.low:.3g}, {one.high:.3g}], past its max_ratio of {one.max_ratio:g}",
            )
