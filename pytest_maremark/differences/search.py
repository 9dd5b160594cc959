"""The steps of the search of differences, in their order. The folder's own account explains them.

A *target* is a function that the patch changed or affects. A *candidate* is a script that has had two answers once.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

from msgspec import structs

from pytest_maremark.costs.cap import Cap
from pytest_maremark.costs.changed_code import ChangedCode
from pytest_maremark.costs.compared_tests import ComparedTests
from pytest_maremark.costs.sides import PARENT, PATCH
from pytest_maremark.effects import sandbox
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.source.reach.units import Unit

from . import thresholds
from .confirming import Confirmation, at_its_own_place, in_forks_of_its_own, in_new_sessions
from .exploring import Candidate, Exploring, Tried
from .ingredients import Ingredients
from .publishing import publish
from .seeding import hosts_for, hosts_of_tests_that_ran_once, record_origins
from .shrinking import shrink
from .wording import wording_of


def search_differences(comparison: Comparison, tests: ComparedTests) -> None:
    """Writes a line for each difference to the patch's record, and one that says what was compared."""
    trees = comparison.trees
    changed = tests.changed
    public = trees.request.censor.public
    why_no_sandbox = sandbox.why_there_is_none()
    if why_no_sandbox:
        comparison.patch.emit(events.Varied(gaps=dict.fromkeys(_functions_of(changed), why_no_sandbox)))
        return

    trees.request.progress.stage("calling the changed code with other arguments")
    cap = Cap(None, trees.request.seconds_left())
    effort = _effort_for(changed, is_a_refactoring=trees.settings.refactoring)
    exploring = Exploring(changed, _ingredients_of(comparison, tests), cap, effort)
    hosts = [*hosts_of_tests_that_ran_once(tests, public), *hosts_for(record_origins(tests, public, cap), cap)]
    for host, origins in hosts:
        exploring.add_host(host, origins, share=len(origins) / sum(len(origins) for _, origins in hosts))
    exploring.run()
    was_cut = cap.is_reached

    judge = _Judge(comparison, tests, exploring)
    for confirmation in in_new_sessions(list(judge.confirmed_in_forks())):
        comparison.patch.emit(judge.line_of(confirmation))
    comparison.patch.emit(_account(tests, exploring, cap.reason if was_cut else ""))


def _functions_of(changed: ChangedCode) -> list[str]:
    """A new function has no earlier behaviour."""
    return sorted(changed.functions & changed.on_both_trees)


def _effort_for(changed: ChangedCode, *, is_a_refactoring: bool) -> float:
    """One script often runs several changed functions, so the effort grows more slowly than their number."""
    size = len(_functions_of(changed)) / thresholds.FUNCTIONS_OF_A_USUAL_PATCH
    effort = thresholds.EFFORT * min(math.sqrt(max(1, size)), thresholds.MOST_TIMES_THE_EFFORT_FOR_A_LARGE_PATCH)
    return effort * (thresholds.TIMES_THE_EFFORT_FOR_A_REFACTORING if is_a_refactoring else 1)


def _ingredients_of(comparison: Comparison, tests: ComparedTests) -> Ingredients:
    changed = tests.changed
    ingredients = Ingredients(comparison.trees.request.censor.public.holds)
    called: set[str] = set()
    for edit in comparison.tracing_pass.edits:
        if edit.id in changed.ids:
            target = changed.targets.get(edit.id)
            for side, units in ((PARENT, edit.old), (PATCH, edit.new)):
                for unit in units:
                    called |= ingredients.add_code(unit.node, (target.lines[side] or ()) if target else unit.lines)
    for helper in _functions_called(called, comparison.trees):
        if helper.id not in changed.ids:
            ingredients.add_code(helper.node, helper.lines)
    nearest_first = sorted(tests.counted, key=lambda test: (not test.hits, not test.named))
    names = dict.fromkeys(test.test.partition("[")[0] for test in nearest_first if test.changes)
    for name in list(names)[: thresholds.MOST_TESTS_TO_READ]:
        definition = tests.nearness.definition_of(name)
        if definition:
            ingredients.add_test(definition.node)
    return ingredients


def _functions_called(names: set[str], trees: Trees) -> list[Unit]:
    """Returns the first few functions of the project with these names. A name that several have is left out."""
    definitions = [f"def {name}(".encode() for name in names]
    units_by_name = defaultdict(list)
    for path in trees.layout.code:
        if any(definition in trees.index.source(path) for definition in definitions):
            for unit in trees.index.units(path):
                if unit.kind == "function" and unit.binds[0] in names:
                    units_by_name[unit.binds[0]].append(unit)
    return [units[0] for units in units_by_name.values() if len(units) == 1][: thresholds.MOST_CALLED_FUNCTIONS]


def _account(tests: ComparedTests, exploring: Exploring, why_cut: str) -> events.Varied:
    scripts = {}
    gaps = {}
    for function in _functions_of(tests.changed):
        its_tests = [test.test for test in tests.counted if function in test.changes]
        reasons = [tests.comparing.unfit[test] for test in its_tests if test in tests.comparing.unfit]
        if why_cut:
            gaps[function] = why_cut
        elif exploring.scripts_by_change[function]:
            scripts[function] = exploring.scripts_by_change[function]
        elif not its_tests:
            gaps[function] = "no test was seen to call it"
        else:
            gaps[function] = reasons[0] if reasons else "no call of it could be made again in the sandbox"
    return events.Varied(calls=exploring.compared_scripts, calls_by_function=scripts, gaps=gaps)


class _Judge:
    """Picks one candidate for each function and kind of difference, and says whose difference it is."""

    def __init__(self, comparison: Comparison, tests: ComparedTests, exploring: Exploring) -> None:
        self._comparison = comparison
        self._changed = tests.changed
        self._exploring = exploring
        names = {line.check for line in comparison.parent.recording.record.lines.all(events.FailsOnParent)}
        self._telling_tests = [test for test in tests.counted if test.test in names]
        """These pass on the patch, and fail on the parent."""

    def confirmed_in_forks(self) -> Iterator[Confirmation]:
        candidates_by_key: dict[tuple[str, str], list[Candidate]] = defaultdict(list)
        for candidate in sorted(filter(self._is_fit, self._exploring.candidates), key=self._rank):
            candidates_by_key[self._key_of(candidate)].append(candidate)
        settled = set()
        for key, candidates in list(candidates_by_key.items())[: thresholds.MOST_DIFFERENCES]:
            for candidate in candidates[: thresholds.CANDIDATES_OF_A_KIND]:
                placed = None if key in settled else at_its_own_place(candidate)
                confirmation = in_forks_of_its_own(placed) if placed else None
                if confirmation:
                    smallest = in_forks_of_its_own(shrink(confirmation.candidate)) or confirmation
                    if self._key_of(smallest.candidate) not in settled:
                        yield smallest
                    settled |= {key, self._key_of(smallest.candidate)}

    def _is_fit(self, candidate: Candidate) -> bool:
        origin = candidate.tried.trial.origin
        # Without a second session, only a script on which the trees agree shows that their test objects are alike.
        if origin.sessions is None and origin.seed.variables and candidate.host not in self._exploring.hosts_that_agree:
            return False
        # A private helper may rely on what its callers have checked. So it counts only where those cannot be varied.
        function = self._function_of(candidate.tried)
        names = function.partition("::")[2].split(".")
        is_private = any(name.startswith("_") and not name.endswith("__") for name in names)
        return not (origin.seed.is_direct and is_private and function in self._exploring.varied_from_outside)

    def _rank(self, candidate: Candidate) -> tuple[object, ...]:
        """The best candidate is news, is a call that a user would make, and can be pasted anywhere."""
        tried = candidate.tried
        seed = tried.trial.origin.seed
        is_shown = bool(self._tests_that_show(tried))
        is_only_a_message = candidate.contrast.kind == "message"
        return is_shown, is_only_a_message, seed.is_direct, tried.trial.is_doubtful, bool(seed.variables), tried.length

    def _key_of(self, candidate: Candidate) -> tuple[str, str]:
        return self._function_of(candidate.tried), candidate.contrast.kind

    def _changed_lines_run(self, tried: Tried, side: int) -> set[tuple[str, int]]:
        lines = set()
        for target, line, next_line in tried.path[side]:
            changed_lines = self._changed.targets[target].lines[side] or frozenset()
            lines |= {(target, number) for number in changed_lines.intersection((line, next_line))}
        return lines

    def _function_of(self, tried: Tried) -> str:
        """Returns the first target to return something else, or else one whose changed lines ran."""
        with_changed_lines = {target for side in (PARENT, PATCH) for target, _ in self._changed_lines_run(tried, side)}
        suspects = (with_changed_lines or tried.targets) & self._changed.on_both_trees or tried.targets
        parent_returns = dict(tried.answers.parent.returns)
        for target, returned in tried.answers.patch.returns:
            if target in suspects and parent_returns.get(target) != returned:
                return target
        return min(suspects) if suspects else tried.trial.origin.suspects[0]

    def _tests_that_show(self, tried: Tried) -> list[str]:
        """Returns the tests of this function that fail on the parent, if they run all that this script does of it."""
        function = self._function_of(tried)
        change = self._changed.targets[function].change.function if function in self._changed.targets else function
        tests = [test for test in self._telling_tests if change in test.changes]
        counted_lines = self._comparison.trees.changed_statements
        for target, line in self._changed_lines_run(tried, PATCH):
            is_counted = counted_lines.get(target.partition("::")[0], {}).get(line) == target
            if target == function and is_counted and not any(f"{target}:{line}" in test.hits for test in tests):
                return []
        return [test.test for test in tests]

    def line_of(self, confirmation: Confirmation) -> events.Behaviour:
        tried = confirmation.candidate.tried
        origin = tried.trial.origin
        function = self._function_of(tried)
        wording = wording_of(confirmation)
        is_public = publish(wording, tried.trial.script, self._comparison.trees.request.censor.public)
        # The variables of a helper, or of the project's own function, are not at hand in the test.
        name_of_the_test = origin.test.partition("[")[0].rpartition("::")[2]
        is_in_the_test = origin.seed.place.function.endswith((f"::{name_of_the_test}", f".{name_of_the_test}"))
        has_its_variables = is_in_the_test or not origin.seed.variables - (
            {"self"} if not origin.seed.is_direct else set()
        )
        line = events.Behaviour(
            check=origin.test,
            function=function,
            line=self._line_of(function, tried),
            kind=confirmation.candidate.contrast.kind,
            call=wording.call,
            parent=wording.parent,
            patch=wording.patch,
            pin=wording.pin if is_public and has_its_variables else "",
            tests=self._tests_that_show(tried)[: thresholds.MOST_NAMED_TESTS],
            code=self._changed.digest,
        )
        stored = self._comparison.trees.request.censor(line)
        is_pin_whole = isinstance(stored, events.Behaviour) and stored.pin == line.pin
        return line if is_pin_whole else structs.replace(line, pin="")

    def _line_of(self, function: str, tried: Tried) -> int | None:
        lines = [line for target, line in self._changed_lines_run(tried, PATCH) if target == function]
        causes = [target.change for name, target in self._changed.targets.items() if name == function]
        causes += [cause for cause in self._changed.others if cause.function == function]
        return min(lines) if lines else causes[0].line if causes[0].function == function else None
