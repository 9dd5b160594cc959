"""From the many scripts with two answers to a few lines of the record: which to show, and whose change each is.

A *candidate* is a script that has had two answers once. A *target* is a function that the patch changed or affects. A
*direct* seed calls a target that the tests only get to through other functions.
"""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import structs

from pytest_maremark.costs.compared_tests import ComparedTests
from pytest_maremark.costs.sides import PARENT, PATCH
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison

from . import thresholds
from .confirming import Confirmation, at_its_own_place, in_forks_of_its_own
from .exploring import Candidate, Exploring, Tried
from .hosts import Origin
from .publishing import publish
from .shrinking import shrink
from .wording import wording_of


class Picking:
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
        line = events.Behaviour(
            check=origin.test,
            function=function,
            line=self._line_of(function, tried),
            kind=confirmation.candidate.contrast.kind,
            call=wording.call,
            parent=wording.parent,
            patch=wording.patch,
            pin=wording.pin if is_public and _can_be_pasted(origin) else "",
            tests=self._tests_that_show(tried)[: thresholds.MOST_NAMED_TESTS],
            code=self._changed.digest,
        )
        stored = self._comparison.trees.request.censor(line)
        is_pin_whole = isinstance(stored, events.Behaviour) and stored.pin == line.pin
        return line if is_pin_whole else structs.replace(line, pin="")

    def _line_of(self, function: str, tried: Tried) -> int | None:
        lines = [line for target, line in self._changed_lines_run(tried, PATCH) if target == function]
        if lines:
            return min(lines)
        causes = [*(target.change for target in self._changed.targets.values()), *self._changed.others]
        return next((cause.line for cause in causes if cause.function == function), None)


def _can_be_pasted(origin: Origin) -> bool:
    """The variables of a helper, or of the project's own function, are not at hand in the test. Only its `self` is."""
    seed = origin.seed
    name_of_the_test = origin.test.partition("[")[0].rpartition("::")[2]
    is_in_the_test = seed.place.function.endswith((f"::{name_of_the_test}", f".{name_of_the_test}"))
    needs_only_the_test_case = seed.variables == {"self"} and not seed.is_direct
    return is_in_the_test or needs_only_the_test_case or not seed.variables
