"""One benchmark, from what its test asked for to the runners of its valid implementations.

A `Study` is used in this order:

1. `validate` makes each dataset, and calls every implementation on it. A wrong one becomes a failure, with the
   smallest input that shows it. A tuning then adds and removes its candidates with `admit` and `dismiss`.
2. `runners` gives a runner for each valid implementation, to whoever times them. One that fails there goes to `reject`.
3. `recheck`, `measure`, `repeat_work` and `count_work` make the untimed calls that follow the timing.

A *dataset* is one set of inputs, and its *examination* is what one call of each implementation showed there (see
`oracles.py`). A *runner* times batches of calls. *Captured* state is what a function reaches without its arguments. The
*observer* makes *outlines*, which are summaries of inputs and results that the two sides can compare.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_maremark.benchmarks.implementations import DEFAULT_TIMEOUT_S, Command, Implementation
from pytest_maremark.benchmarks.inputs.arguments import Inputs
from pytest_maremark.benchmarks.inputs.captured import CapturedState, Sources
from pytest_maremark.measuring.timing.loop import RunnerFailed
from pytest_maremark.measuring.timing.metric import Metric
from pytest_maremark.measuring.timing.seeds import Seeds
from pytest_maremark.measuring.timing.setups import Setup
from pytest_maremark.measuring.timing.subject import Call
from pytest_maremark.measuring.timing.yardsticks import MAX_COUNTED_CALL_S, lines_run_by
from pytest_maremark.measuring.values.lazy import is_lazy
from pytest_maremark.measuring.values.work import Observer
from pytest_maremark.measuring.values.workload import Workload
from pytest_maremark.record import events
from pytest_maremark.record.events import Case, Event
from pytest_maremark.record.text import clip

from . import shrinking
from .awaiting import EventLoop
from .calling import Caller
from .first_calls import ExaminedInputs, FirstCalls
from .isolated_runner import IsolatedRunner
from .oracles import Examination, Fault, Oracles
from .runners import CallRunner
from .shrinking import Counterexample
from .validation_lines import failure_line, validation_line

MAX_RECHECK_NS = 2e9
"""If one call of each implementation takes longer than this in all, checking the results again is not worth it."""

_FORK_TIMEOUT_IN_CALLS = 100
"""Beyond the default timeout, a forked runner gets the time of this many first calls, so that a slow one is no hang."""

_MAX_TIMER_NAME_CHARACTERS = 200
"""The record shows at most this much of the name of a user's clock."""


@dataclass(kw_only=True)
class BenchmarkCall:
    """What a test asked for. Most fields are the options of `bench.compare`, which `docs/benchmarks.md` describes."""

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
    """The test wrote `bench(fn)`. The first call is then the test's own, on the very arguments that it gave."""
    timer: Callable[[], float] | None = None
    setup: Setup | None = None
    known: Case | None = None
    """An earlier process has found this out about the benchmark, so that this one need not look again."""
    sources: Sources | None = None
    """If these are given, the state that a function reaches without its arguments is kept fresh too."""

    @property
    def argument_values(self) -> list[Any]:
        return [*self.args, *self.kwargs.values()]

    @property
    def workloads(self) -> list[Workload]:
        return [value for value in self.argument_values if isinstance(value, Workload)]

    @property
    def is_known_to_keep_its_input(self) -> bool:
        """Says whether an earlier process has seen the calls change neither their arguments nor what they capture."""
        return self.known is not None and not self.known.copied_arguments


class Study:
    """Makes a benchmark's inputs, validates each implementation on them, and gives a runner for each that is right.

    It is a `Subject`. Implementations are known by their names, and datasets by their numbers from 0.
    """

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
        self.case = case
        self.asked = asked
        self.seeds = seeds
        self.emit = emit
        self.datasets = max((workload.datasets for workload in asked.workloads), default=1)
        self.isolates = any(
            implementation.isolation_timeout is not None for implementation in asked.implementations.values()
        )
        self.inputs: list[Inputs] = []
        """`validate` adds the inputs of each dataset."""
        self.examinations: list[Examination] = []
        """`validate` adds what the calls on each dataset have shown."""
        self.failures: dict[str, Counterexample] = {}
        """These implementations are wrong, and get no time on any dataset."""

        self._observer = observer
        self._loop = EventLoop()
        known_endless = bool(asked.known and asked.known.endless)
        self._caller = Caller(self._loop, known_endless=known_endless, keep_results=not asked.lone)
        self._oracles = Oracles(asked.implementations, self._caller, asked.oracle, asked.check, asked.relation)

        self._captured_state: CapturedState | None = None
        if asked.sources and self._should_watch_captured_state():
            self._captured_state = CapturedState(asked.sources)
        if asked.oracle:
            self._watch_captured_state_of(asked.oracle)
        for implementation in asked.implementations.values():
            self._watch_captured_state_of(implementation)

    def _should_watch_captured_state(self) -> bool:
        asked = self.asked
        if asked.setup or any(workload.prepare or workload.reset for workload in asked.workloads):
            return False  # The test has steps of its own between the calls, whose work we would undo.
        # The earlier process cannot have seen what a call changed in a subprocess.
        return self.isolates or not asked.is_known_to_keep_its_input

    def _watch_captured_state_of(self, implementation: Implementation) -> None:
        if self._captured_state:
            captured = self._captured_state.watch(implementation.function, self.asked.argument_values)
            self._caller.captured[id(implementation)] = captured

    def close(self) -> None:
        self._loop.close()

    # Validation

    def validate(self, *, shrink: bool = True) -> None:
        """Examines every implementation on every dataset, and then on the test's `examples`.

        Without `shrink`, a fault on a dataset only keeps the implementation out of `valid` there, and is no failure.
        """
        for dataset in range(self.datasets):
            inputs = self._materialize(dataset)
            if dataset == 0:
                inputs, examination = self._examine_first_dataset(inputs)
            else:
                inputs, examination = self._examine_later_dataset(inputs)
            self.inputs.append(inputs)
            self.examinations.append(examination)
            for name, fault in examination.faults.items():
                if shrink and name not in self.failures:
                    self._record_failure(name, dataset, self._smallest_counterexample(name, inputs, fault))
            for name in examination.calls:
                self.emit(validation_line(self.case, name, dataset, examination, self._oracles.kind))
            for call in examination.calls.values():
                _copy_what_it_changes(call, inputs)
        if self.asked.examples is not None:
            self._search_examples()

    def _materialize(self, dataset: int) -> Inputs:
        inputs = Inputs.materialize(self.asked.args, self.asked.kwargs, self.seeds, dataset)
        for argument in inputs.arguments:
            if is_lazy(argument.data) and argument.policy is None:
                raise TypeError(
                    "an iterator is spent after one call, so it cannot be timed; "
                    "pass Workload(materialize=lambda rng: items, prepare=iter)"
                )
        return inputs

    def _examine_first_dataset(self, inputs: Inputs, repeat_of: Sequence[str] | None = None) -> ExaminedInputs:
        """Examines the dataset whose inputs and results are outlined, for comparison with the other side's.

        With `repeat_of`, it calls those implementations once more, and outlines only their results.
        """
        is_repeat = repeat_of is not None
        if self.asked.setup:
            self.asked.setup()
        for captured in self._caller.captured.values():  # The observer is about to read the captured input.
            captured.put_back()
        input_outline: events.Outline = {}
        if self._observer and not is_repeat:
            functions = [implementation.function for implementation in self.asked.implementations.values()]
            args, kwargs = inputs.as_args_and_kwargs(inputs.data)
            input_outline = self._observer.inputs(functions, args, kwargs)

        first_calls = FirstCalls(self._oracles, is_lone=self.asked.lone)
        self._caller.observer = self._observer
        try:
            if is_repeat or self.asked.is_known_to_keep_its_input:
                examined = first_calls.examine(inputs, only=repeat_of)
            else:
                examined = first_calls.examine_guarding_objects(inputs)
        finally:
            self._caller.observer = None

        if self._observer:
            examination = examined.examination
            result_outlines = {name: examination.calls[name].outline for name in examination.valid}
            self.emit(events.Work(case=self.case, inputs=input_outline, results=result_outlines))
        return examined

    def _examine_later_dataset(self, inputs: Inputs) -> ExaminedInputs:
        """Examines a dataset, with deep copies of the arguments that needed them in the first one."""
        pristine = {}
        for position, argument in enumerate(self.inputs[0].arguments):
            if argument.needs_deep_copy:
                pristine[position] = inputs.arguments[position].data
        inputs = inputs.with_deep_copies_of(pristine)
        return ExaminedInputs(inputs, self._oracles.examine(inputs))

    def _smallest_counterexample(self, name: str, inputs: Inputs, fault: Fault) -> Counterexample:
        if not self.asked.shrink and not self._can_shrink_unaided(fault):
            return Counterexample.starting_at(inputs, fault)

        def find_fault(smaller_inputs: Inputs) -> Fault | None:
            examination = self._oracles.examine(smaller_inputs, only=(fault.partner, name))
            return examination.faults.get(name)

        return shrinking.shrink(inputs, fault, find_fault, self.asked.shrink)

    def _can_shrink_unaided(self, fault: Fault) -> bool:
        """Says whether our own reductions may be tried, where the test has no shrinker."""
        if self.asked.lone or not fault.oracle:
            return False  # Only an oracle can say that a smaller input is a fair one.
        if fault.outcome.kind == "timeout":
            return False  # Each smaller try of a hang would cost the whole timeout.
        # A program's arguments are paths and flags.
        implementations = self.asked.implementations.values()
        return not any(isinstance(implementation.function, Command) for implementation in implementations)

    def _search_examples(self) -> None:
        """Seeks faults among drawn inputs. One search serves all implementations, and each wrong one costs another."""
        while True:
            remaining = [name for name in self.asked.implementations if name not in self.failures]
            if not remaining:
                return
            finder = _FirstFaultFinder(self._oracles, remaining)
            seed = self.seeds.derive("examples")
            counterexample = shrinking.search_examples(self.asked.examples, finder, seed, self.inputs[0])
            if counterexample is None:
                return
            assert finder.blamed_name is not None
            self._record_failure(finder.blamed_name, 0, counterexample)

    def _record_failure(self, name: str, dataset: int, counterexample: Counterexample) -> None:
        self.failures[name] = counterexample
        self.emit(failure_line(self.case, name, dataset, counterexample))

    def admit(self, name: str, implementation: Implementation) -> Fault | None:
        """Adds an implementation, validates it against the references that `validate` kept, and returns any fault."""
        self.asked.implementations[name] = implementation
        self._watch_captured_state_of(implementation)
        for inputs, examination in zip(self.inputs, self.examinations, strict=True):
            call = self._caller.call(implementation, inputs.private_copy())
            examination.calls[name] = call
            fault = self._oracles.fault_against_reference(examination, call)
            if fault:
                return fault
            _copy_what_it_changes(call, inputs)
        return None

    def dismiss(self, name: str) -> None:
        """Removes an implementation that was admitted, with its results and its snapshots."""
        implementation = self.asked.implementations.pop(name)
        captured = self._caller.captured.pop(id(implementation), None)
        if captured:
            captured.forget()
        for examination in self.examinations:
            examination.calls.pop(name, None)

    # What validation has found

    def valid(self, dataset: int) -> list[str]:
        """Returns the names of the implementations that may be timed on a dataset."""
        return [name for name in self.examinations[dataset].valid if name not in self.failures]

    def first_call(self, name: str) -> Call | None:
        return self.examinations[0].calls.get(name)

    @property
    def setup(self) -> Setup | None:
        return self.asked.setup

    def describe(self) -> dict[str, Any]:
        """Returns the fields of the record's `case` line that say what is timed, and how."""
        versions = {}
        for name, implementation in self.asked.implementations.items():
            if implementation.version:
                versions[name] = implementation.version
        return {
            "implementations": list(self.asked.implementations),
            "versions": versions,
            "setup": self._setup_description(),
            "time_setup": any(workload.time_setup for workload in self.asked.workloads),
            "copied_arguments": self._calls_change_their_input(),
            "endless": any(call.endless for call in self.examinations[0].calls.values()),
            "timer": self._timer_name(),
            "fingerprints": [inputs.fingerprint for inputs in self.inputs],
        }

    def _setup_description(self) -> str | None:
        if self.asked.setup:
            return "test"
        policies = {workload.policy for workload in self.asked.workloads if workload.policy}
        return ", ".join(sorted(policies)) or None

    def _calls_change_their_input(self) -> bool:
        for inputs in self.inputs:
            if any(argument.is_copied for argument in inputs.arguments):
                return True
        return bool(self._captured_state and self._captured_state.was_changed)

    def _timer_name(self) -> str | None:
        if not self.asked.timer:
            return None
        name = getattr(self.asked.timer, "__name__", "its own")
        return clip(str(name), _MAX_TIMER_NAME_CHARACTERS)

    # Timing

    @contextlib.contextmanager
    def runners(
        self, dataset: int, names: Sequence[str] = (), *, forked: bool = False
    ) -> Iterator[list[CallRunner | IsolatedRunner]]:
        """Gives a runner for each of the named implementations, or for all valid ones.

        With `forked`, each runs in a fork of its own, so that they can run at once. At the end, the subprocesses are
        closed and the arguments are reset.
        """
        inputs = self.inputs[dataset]
        if any(argument.policy not in (None, "call") for argument in inputs.arguments):
            inputs = inputs.private_copy()  # Data that several calls share is changed, and `recheck` needs it intact.
        with contextlib.ExitStack() as stack:

            def set_up_for_each(policy: Literal["dataset", "implementation"]) -> dict[int, Any]:
                values = {}
                for position in inputs.positions_set_up_for_each(policy):
                    values[position] = stack.enter_context(inputs.arguments[position].prepared())
                return values

            dataset_values = set_up_for_each("dataset")
            runners: list[CallRunner | IsolatedRunner] = []
            for name in names or self.valid(dataset):
                long_lived_values = dataset_values | set_up_for_each("implementation")
                runner = self._make_runner(name, dataset, inputs, long_lived_values)
                isolated_runner = self._isolate_if_needed(runner, dataset, forked=forked)
                if isolated_runner is None:
                    runners.append(runner)
                else:
                    runners.append(stack.enter_context(contextlib.closing(isolated_runner)))
            yield runners

    def _make_runner(self, name: str, dataset: int, inputs: Inputs, long_lived_values: dict[int, Any]) -> CallRunner:
        implementation = self.asked.implementations[name]
        examination = self.examinations[dataset]
        judge_output = None
        if self.asked.validate == "batch":
            judge_output = functools.partial(self._oracles.fault_of_timed_output, examination, name)
        return CallRunner(
            name=name,
            function=implementation.function,
            inputs=inputs,
            long_lived_values=long_lived_values,
            first_call=examination.calls[name],
            loop=self._loop,
            fold=self.asked.fold,
            synchronize=self.asked.synchronize,
            judge_output=judge_output,
            timer=self.asked.timer,
            setup=self.asked.setup,
            captured=self._caller.captured.get(id(implementation)),
            was_called_here=implementation.isolation_timeout is None,
        )

    def _isolate_if_needed(self, runner: CallRunner, dataset: int, *, forked: bool) -> IsolatedRunner | None:
        """Starts a subprocess for the runner, or returns None if it is to run in this process."""
        if forked:
            recheck = functools.partial(self._fault_of_another_call, runner.name, dataset)
            timeout = DEFAULT_TIMEOUT_S + _FORK_TIMEOUT_IN_CALLS * runner.first_call.elapsed_ns / 1e9
            return IsolatedRunner(runner, timeout, recheck)
        isolation_timeout = self.asked.implementations[runner.name].isolation_timeout
        if isolation_timeout is None:
            return None
        return IsolatedRunner(runner, isolation_timeout)

    def _fault_of_another_call(self, name: str, dataset: int) -> Fault | None:
        call = self._caller.call(self.asked.implementations[name], self.inputs[dataset].private_copy())
        return self._oracles.fault_of_later_call(self.examinations[dataset], name, call)

    def reject(self, name: str, dataset: int, fault: object) -> None:
        """Records a failure of an implementation that had been right. The input is not to blame, and is not shrunk."""
        assert isinstance(fault, Fault)
        self._record_failure(name, dataset, Counterexample.starting_at(self.inputs[dataset], fault))

    # After the timing

    def recheck(self) -> None:
        """Validates once more on the first dataset, since an implementation may have gone wrong while it was timed."""
        before = self.examinations[0]
        if not self._oracles.kind or before.elapsed_ns > MAX_RECHECK_NS:
            return
        after = self._oracles.examine(self.inputs[0], self.valid(0))
        faults = after.faults
        baseline = before.reference_name
        if faults and baseline is not None and baseline in after.calls:
            # Without an oracle, the baseline may be the one that changed.
            baseline_fault = self._oracles.fault_against_reference(before, after.calls[baseline])
            if baseline_fault:
                faults = {baseline: baseline_fault}
        for name, fault in faults.items():
            fault.reason = f"after it was timed: {fault.reason}"
            self.reject(name, 0, fault)

    def measure(self, metric: Metric) -> Iterator[tuple[str, int, float]]:
        """Yields the name of each valid implementation, each dataset, and what one call costs there."""
        for dataset in range(self.datasets):
            with self.runners(dataset) as runners:
                for runner in runners:
                    yield runner.name, dataset, runner.measure(metric)

    def repeat_work(self) -> None:
        """Outlines the results again. A run in one process has no other way to show which parts never repeat."""
        valid_names = self.valid(0)
        if valid_names and self.examinations[0].elapsed_ns < MAX_RECHECK_NS:
            self._examine_first_dataset(self.inputs[0].private_copy(), repeat_of=valid_names)

    def count_work(self) -> None:
        """Records how many lines of Python one call runs, for each implementation that is quick enough to trace."""
        first_calls = self.examinations[0].calls
        quick_names = [name for name in self.valid(0) if first_calls[name].elapsed_ns < MAX_COUNTED_CALL_S * 1e9]
        if not quick_names:
            return
        with contextlib.suppress(RunnerFailed), self.runners(0, quick_names) as runners:
            for runner in runners:
                if isinstance(runner, CallRunner):
                    runner.prepare_last_call()  # The lines of a setup are not the call's.
                    line_count = lines_run_by(functools.partial(runner.run, 1))
                    self.emit(events.Counted(case=self.case, implementation=runner.name, lines=line_count))


def _copy_what_it_changes(call: Call, inputs: Inputs) -> None:
    """Has the arguments that the call changed copied for all implementations, so that their caches are alike."""
    for position in call.changed_data:
        inputs.arguments[position].is_copied = True


@dataclass
class _FirstFaultFinder:
    """Examines several implementations on drawn inputs, and keeps to the first one that it finds wrong."""

    oracles: Oracles
    names: list[str]
    blamed_name: str | None = None

    def __call__(self, inputs: Inputs) -> Fault | None:
        faults = self.oracles.examine(inputs, self.names, drawn=True).faults
        if not faults:
            return None
        if self.blamed_name is None:
            self.blamed_name = next(iter(faults))
        return faults.get(self.blamed_name)
