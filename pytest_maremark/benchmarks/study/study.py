"""One benchmark, from its inputs to the runners of its valid implementations."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_maremark.benchmarks.implementations import DEFAULT_TIMEOUT_S, Command, Implementation, Stateful, Steps
from pytest_maremark.benchmarks.inputs.arguments import Inputs
from pytest_maremark.benchmarks.inputs.captured import CapturedState, Sources
from pytest_maremark.benchmarks.inputs.objects import ObjectGuard
from pytest_maremark.measuring.timing.loop import RunnerFailed
from pytest_maremark.measuring.timing.metric import Metric
from pytest_maremark.measuring.timing.outcomes import Outcome
from pytest_maremark.measuring.timing.seeds import Seeds
from pytest_maremark.measuring.timing.setups import Setup
from pytest_maremark.measuring.timing.subject import Call
from pytest_maremark.measuring.timing.yardsticks import MAX_COUNTED_CALL_S, lines_run_by
from pytest_maremark.measuring.values.lazy import is_lazy
from pytest_maremark.measuring.values.plain_data import fresh_copy
from pytest_maremark.measuring.values.work import Observer
from pytest_maremark.measuring.values.workload import Workload
from pytest_maremark.record import events
from pytest_maremark.record.events import Case, Event
from pytest_maremark.record.text import clip, show

from . import shrinking
from .awaiting import EventLoop
from .calling import Caller, ChangesObjects, arguments_as_result
from .oracles import Examination, Fault, Oracles
from .runners import CallRunner, IsolatedRunner
from .shrinking import Counterexample

# Past this, a second look at the result is not worth another call.
MAX_RECHECK_NS = 2e9
_EXCUSES: dict[str, events.ValidationStatus] = {
    "unsupported": "unsupported",
    "expected_difference": "expected_difference",
}


@dataclass(kw_only=True)
class BenchmarkCall:
    """What a test asked for."""

    implementations: dict[str, Implementation]
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    oracle: Implementation | None = None
    check: Callable[[Any, Any], object] | None = None
    relation: Callable[[Any, Any], object] | None = None
    examples: Any = None
    shrink: shrinking.Shrinker | None = None
    validate: Literal["dataset", "batch"] = "dataset"
    fold: Callable[..., Any] | None = None
    synchronize: Callable[[], object] | None = None
    lone: bool = False
    """`bench(fn)`: the first call is the test's own, on the very arguments that it gave."""
    timer: Callable[[], float] | None = None
    setup: Setup | None = None
    known: Case | None = None
    """What an earlier process found, so that this one need not look again."""
    sources: Sources | None = None
    """With these, the state that a function reaches without its arguments is kept fresh too."""

    @property
    def workloads(self) -> list[Workload]:
        return [value for value in (*self.args, *self.kwargs.values()) if isinstance(value, Workload)]


class Study:
    """Makes a call's inputs, validates each implementation on them, and gives a runner for each that is right."""

    def __init__(
        self,
        case: str,
        asked: BenchmarkCall,
        seeds: Seeds,
        emit: Callable[[Event], None],
        observer: Observer | None = None,
    ) -> None:
        for workload in asked.workloads:
            workload.verify()
        self.case, self.asked, self.seeds, self.emit = case, asked, seeds, emit
        self.datasets = max((workload.datasets for workload in asked.workloads), default=1)
        self.isolates = any(one.isolation_timeout is not None for one in asked.implementations.values())
        self.inputs: list[Inputs] = []
        self.seen: list[Examination] = []
        self.failures: dict[str, Counterexample] = {}
        self._loop = EventLoop()
        caller = Caller(
            self._loop, known_endless=bool(asked.known and asked.known.endless), keep_results=not asked.lone
        )
        self._observer = observer
        self._oracles = Oracles(asked.implementations, caller, asked.oracle, asked.check, asked.relation)
        self._held = CapturedState(asked.sources) if asked.sources and self._may_change_held_state() else None
        for implementation in filter(None, (asked.oracle, *asked.implementations.values())):
            self._watch(implementation)

    def _may_change_held_state(self) -> bool:
        """Not where the test has steps of its own between the calls, whose work we would undo."""
        asked = self.asked
        if asked.setup or any(workload.prepare or workload.reset for workload in asked.workloads):
            return False
        return asked.known is None or asked.known.copied_arguments or self.isolates

    def _watch(self, implementation: Implementation) -> None:
        if self._held:
            arguments = [*self.asked.args, *self.asked.kwargs.values()]
            self._oracles.caller.held[id(implementation)] = self._held.watch(implementation.function, arguments)

    def close(self) -> None:
        self._loop.close()

    def validate(self, *, shrink: bool = True) -> None:
        for dataset in range(self.datasets):
            inputs = Inputs.materialize(self.asked.args, self.asked.kwargs, self.seeds, dataset)
            if any(is_lazy(one.data) and one.policy is None for one in inputs.arguments):
                raise TypeError(
                    "an iterator is spent after one call, so it cannot be timed; "
                    "pass Workload(materialize=lambda rng: items, prepare=iter)"
                )
            inputs, seen = self._first_calls(inputs) if dataset == 0 else self._later_calls(inputs)
            self.inputs.append(inputs)
            self.seen.append(seen)
            for name, fault in seen.faults.items():
                if shrink and name not in self.failures:
                    self._fail(name, dataset, self._shrink(name, inputs, fault))
            for name in seen.calls:
                self.emit(self._validation(name, dataset))
            # One implementation that changes its input gives all of them copies, so that caches are alike.
            for index in {index for call in seen.calls.values() for index in call.changed_data}:
                inputs.arguments[index].copied = True
        if self.asked.examples is not None:
            self._search()

    def _first_calls(self, inputs: Inputs, only: Sequence[str] | None = None) -> tuple[Inputs, Examination]:
        """On the first dataset, whose inputs and results the other side of the gate is held to."""
        if self.asked.setup:
            self.asked.setup()
        for held in self._oracles.caller.held.values():  # the observer is about to read it
            held.put_back()
        observer, functions = self._observer, [one.function for one in self.asked.implementations.values()]
        given = observer.inputs(functions, *inputs.split(inputs.data)) if observer and only is None else {}
        self._oracles.caller.observer = observer
        try:
            kept, seen = self._guarded(inputs) if only is None else self._examined(inputs, only)
        finally:
            self._oracles.caller.observer = None
        if observer:
            results = {name: seen.calls[name].outline for name in seen.valid}
            self.emit(events.Work(case=self.case, inputs=given, results=results))
        return kept, seen

    def _later_calls(self, inputs: Inputs) -> tuple[Inputs, Examination]:
        changed = {index: inputs.data[index] for index, one in enumerate(self.inputs[0].arguments) if one.deep}
        inputs = inputs.with_changed_objects(changed)
        return inputs, self._oracles.examine(inputs)

    def _examined(self, inputs: Inputs, only: Sequence[str] | None = None) -> tuple[Inputs, Examination]:
        return self._own_call(inputs) if self.asked.lone else (inputs, self._oracles.examine(inputs, only))

    def _guarded(self, inputs: Inputs) -> tuple[Inputs, Examination]:
        """An object that the first call changes is copied for every later one."""
        if self.asked.known and not self.asked.known.copied_arguments:
            return self._examined(inputs)
        guard = ObjectGuard(inputs)
        try:
            kept, seen = self._examined(inputs)
        except ChangesObjects:
            if not (pristine := guard.changed(works_in_place=True)):
                raise
            return self._examined(inputs.with_changed_objects(pristine))
        pristine = guard.changed(works_in_place=any(call.works_in_place for call in seen.calls.values()))
        if not pristine or (self.asked.lone and not seen.valid):
            return kept, seen
        copied = kept.with_changed_objects(pristine)
        if not self.asked.lone:
            return self._examined(copied)
        # An object that is known by its identity cannot be stood in for.
        trial = self._oracles.caller.call(next(iter(self.asked.implementations.values())), copied)
        return copied if trial.outcome.has_value else kept, seen

    def count_work(self) -> None:
        quick = [name for name in self.valid(0) if self.seen[0].calls[name].elapsed_ns < MAX_COUNTED_CALL_S * 1e9]
        if not quick:
            return
        with contextlib.suppress(RunnerFailed), self.runners(0, quick) as runners:
            for runner in runners:
                if isinstance(runner, CallRunner):
                    runner.set_up_for_good()  # the lines of that are not the call's
                    lines = lines_run_by(functools.partial(runner.run, 1))
                    self.emit(events.Counted(case=self.case, implementation=runner.name, lines=lines))

    def repeat_work(self) -> None:
        """A run in one process has no other way to show which parts of a result never repeat."""
        if sum(call.elapsed_ns for call in self.seen[0].calls.values()) < MAX_RECHECK_NS and self.valid(0):
            self._first_calls(self.inputs[0].private_copy(), self.valid(0))

    def admit(self, name: str, implementation: Implementation) -> Fault | None:
        """Validate one more implementation against the references that `validate` kept."""
        self.asked.implementations[name] = implementation
        self._watch(implementation)
        for inputs, seen in zip(self.inputs, self.seen, strict=True):
            call = seen.calls[name] = self._oracles.caller.call(implementation, inputs.private_copy())
            if fault := self._oracles.fault(seen, call):
                return fault
            for index in call.changed_data:
                inputs.arguments[index].copied = True
        return None

    def dismiss(self, name: str) -> None:
        held = self._oracles.caller.held.pop(id(self.asked.implementations.pop(name)), None)
        if held:
            held.forget()
        for seen in self.seen:
            seen.calls.pop(name, None)

    def valid(self, dataset: int) -> list[str]:
        return [name for name in self.seen[dataset].valid if name not in self.failures]

    @property
    def setup(self) -> Setup | None:
        return self.asked.setup

    def first_call(self, name: str) -> Call | None:
        return self.seen[0].calls.get(name)

    @contextlib.contextmanager
    def runners(
        self, dataset: int, names: Sequence[str] = (), *, forked: bool = False
    ) -> Iterator[list[CallRunner | IsolatedRunner]]:
        inputs, seen = self.inputs[dataset], self.seen[dataset]
        if any(one.policy not in (None, "call") for one in inputs.arguments):
            inputs = inputs.private_copy()  # a reused workspace is changed, and `recheck` needs the original
        with contextlib.ExitStack() as stack:

            def hold(policy: str) -> dict[int, Any]:
                chosen = ((i, one) for i, one in enumerate(inputs.arguments) if one.policy == policy)
                return {index: stack.enter_context(argument.prepared()) for index, argument in chosen}

            shared = hold("dataset")
            runners: list[CallRunner | IsolatedRunner] = []
            for name in names or self.valid(dataset):
                implementation = self.asked.implementations[name]
                runner = CallRunner(
                    name,
                    implementation.function,
                    inputs,
                    shared | hold("implementation"),
                    seen.calls[name],
                    self._loop,
                    self.asked.fold,
                    self.asked.synchronize,
                    functools.partial(self._inspect, name, seen) if self.asked.validate == "batch" else None,
                    self.asked.timer,
                    self.asked.setup,
                    held_state=self._oracles.caller.held.get(id(implementation)),
                    was_called_here=implementation.isolation_timeout is None,
                )
                if forked:
                    recheck = functools.partial(self._fault_now, name, dataset)
                    timeout = DEFAULT_TIMEOUT_S + 100 * seen.calls[name].elapsed_ns / 1e9
                    runners.append(stack.enter_context(contextlib.closing(IsolatedRunner(runner, timeout, recheck))))
                elif implementation.isolation_timeout is None:
                    runners.append(runner)
                else:
                    isolated = IsolatedRunner(runner, implementation.isolation_timeout)
                    runners.append(stack.enter_context(contextlib.closing(isolated)))
            yield runners

    def _fault_now(self, name: str, dataset: int) -> Fault | None:
        call = self._oracles.caller.call(self.asked.implementations[name], self.inputs[dataset].private_copy())
        return self._oracles.fault(self.seen[dataset], call) or self._oracles.unrelated(self.seen[dataset], name, call)

    def reject(self, name: str, dataset: int, fault: object) -> None:
        """It failed after it had been right, so the input is not to blame, and is not shrunk."""
        assert isinstance(fault, Fault)
        inputs = self.inputs[dataset]
        self._fail(name, dataset, Counterexample(inputs, fault, inputs.fingerprint))

    def recheck(self) -> None:
        """After timing, validate once more: an implementation may have gone wrong along the way."""
        seen = self.seen[0]
        if not self._oracles.kind or sum(call.elapsed_ns for call in seen.calls.values()) > MAX_RECHECK_NS:
            return
        again = self._oracles.examine(self.inputs[0], self.valid(0))
        if again.faults and seen.reference_name in again.calls:
            # Without an oracle, the baseline may be the one that changed.
            leader = str(seen.reference_name)
            if drift := self._oracles.fault(seen, again.calls[leader]):
                again.faults = {leader: drift}
        for name, fault in again.faults.items():
            fault.reason = f"after it was timed: {fault.reason}"
            self.reject(name, 0, fault)

    def measure(self, metric: Metric) -> Iterator[tuple[str, int, float]]:
        for dataset in range(self.datasets):
            with self.runners(dataset) as runners:
                yield from ((runner.name, dataset, runner.measure(metric)) for runner in runners)

    def describe(self) -> dict[str, Any]:
        """The fields of the `case` line that come from the experiment."""
        workloads = self.asked.workloads
        return {
            "implementations": list(self.asked.implementations),
            "versions": {name: one.version for name, one in self.asked.implementations.items() if one.version},
            "setup": "test"
            if self.asked.setup
            else ", ".join(sorted({one.policy for one in workloads if one.policy})) or None,
            "time_setup": any(one.time_setup for one in workloads),
            "copied_arguments": any(one.copied for inputs in self.inputs for one in inputs.arguments)
            or bool(self._held and self._held.was_changed),
            "endless": any(call.endless for call in self.seen[0].calls.values()),
            "timer": self.asked.timer and clip(str(getattr(self.asked.timer, "__name__", "its own")), 200),
            "fingerprints": [inputs.fingerprint for inputs in self.inputs],
        }

    def _own_call(self, inputs: Inputs) -> tuple[Inputs, Examination]:
        ((name, implementation),) = self.asked.implementations.items()
        before = inputs.private_copy()
        call = self._oracles.caller.call(implementation, inputs)
        seen = Examination(calls={name: call})
        if call.outcome.kind == "unsupported":
            seen.excused[name] = call.outcome
        elif fault := self._oracles.fault(seen, call):
            seen.faults[name] = fault
        # Keep the originals wherever they are intact: a copy has another place in memory, and other strides.
        kept = [
            before.data[index] if index in call.changed_data or not one.needs_guard else one.data
            for index, one in enumerate(inputs.arguments)
        ]
        return inputs.with_data(kept), seen

    def _shrink(self, name: str, inputs: Inputs, fault: Fault) -> Counterexample:
        runs_programs = any(isinstance(one.function, Command) for one in self.asked.implementations.values())
        # Only an oracle can say that a smaller input is a fair one. A program's arguments are
        # paths and flags, and each smaller try of a hang would cost the whole timeout.
        blind = self.asked.lone or not fault.oracle or fault.outcome.kind == "timeout" or runs_programs
        if blind and not self.asked.shrink:
            return Counterexample(inputs, fault, inputs.fingerprint)

        def probe(smaller: Inputs) -> Fault | None:
            return self._oracles.examine(smaller, (fault.partner, name)).faults.get(name)

        return shrinking.shrink(inputs, fault, probe, self.asked.shrink)

    def _search(self) -> None:
        """One search serves all implementations, and each that it finds wrong costs one more."""
        while remaining := [name for name in self.asked.implementations if name not in self.failures]:
            blamed: list[str] = []

            def probe(inputs: Inputs, remaining: list[str] = remaining, blamed: list[str] = blamed) -> Fault | None:
                faults = self._oracles.examine(inputs, remaining, drawn=True).faults
                blamed[:] = blamed or list(faults)[:1]
                return faults.get(blamed[0]) if blamed else None

            found = shrinking.search(self.asked.examples, probe, self.seeds.derive("examples"), self.inputs[0])
            if found is None:
                return
            self._fail(blamed[0], 0, found)

    def _inspect(self, name: str, seen: Examination, output: Any, values: list[Any]) -> Fault | None:
        first = seen.calls[name]
        if isinstance(self.asked.implementations[name].function, Stateful):
            output = Steps(output)
        in_place = fresh_copy(arguments_as_result(values)) if output is None else None
        call = Call(Outcome("value", output), in_place=in_place, changed_arguments=first.changed_arguments)
        return self._oracles.fault(seen, call) or self._oracles.unrelated(seen, name, call)

    def _validation(self, name: str, dataset: int) -> events.Validation:
        seen = self.seen[dataset]
        outcome = seen.excused.get(name) or seen.calls[name].outcome
        fault = seen.faults.get(name)
        return events.Validation(
            case=self.case,
            implementation=name,
            dataset_id=dataset,
            status="invalid" if fault else _EXCUSES[outcome.kind] if name in seen.excused else "valid",
            oracle=fault.oracle if fault else self._oracles.kind,
            actual_kind=outcome.kind,
            reason=clip(fault.reason if fault else outcome.detail),
        )

    def _fail(self, name: str, dataset: int, found: Counterexample) -> None:
        self.failures[name] = found
        fault, outcome = found.fault, found.fault.outcome
        self.emit(
            events.ValidationFailure(
                case=self.case,
                implementation=name,
                dataset_id=dataset,
                oracle=fault.oracle,
                actual_kind=outcome.kind,
                reason=clip(fault.reason),
                expected=fault.expected,
                actual=show(outcome.value) if outcome.has_value else clip(outcome.detail),
                step_id=fault.step,
                exit_code=outcome.exit_code,
                signal=outcome.signal,
                stdout=outcome.stdout,
                stderr=outcome.stderr,
                original_fingerprint=found.original_fingerprint,
                minimal_fingerprint=found.inputs.fingerprint,
                minimal_input=clip(str(found.inputs)),
                shrink_path=[clip(step, 200) for step in found.path],
            )
        )
