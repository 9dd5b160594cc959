"""Running a tree's own version of a test on that tree alone, where no version of it can be compared.

That shows what new code does, or whether the parent did the same. A *meter* measures one run of a test, and yields a
*reading*. A *confined* session is *refused* any effect outside its own folders (see `effects/`).
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_maremark.effects.runs import Runs

from . import thresholds
from .cap import Cap
from .choosing import choose
from .comparing import Comparing
from .inside.first_run import FirstRun
from .inside.profile import Profile
from .inside.runs import Meter
from .inside.sends.records import Counts
from .session_pairs import SessionPairs
from .sessions import SessionPair
from .sides import PATCH


class Alone:
    def __init__(self, comparing: Comparing, pairs: SessionPairs, runs: Runs, cap: Cap) -> None:
        self._comparing = comparing
        self._pairs = pairs
        self._runs = runs
        self._cap = cap
        self._profiles: dict[tuple[int, str], Profile | None] = {}
        """By a side and a test, its profile there, so that no test runs twice for the same."""

    def tests_for_unserved_lines(self) -> list[str]:
        """Returns few tests that together run the changed functions and lines which no compared test runs."""
        comparing = self._comparing
        unserved = {}
        for need, tests in comparing.needs.items():
            if need.kind in ("change", "line") and comparing.compared.keys().isdisjoint(tests):
                unserved[need] = tests
        return list(choose(unserved, (), comparing.barred))[: thresholds.MOST_TESTS_FOR_THE_PATCH_ALONE]

    def counts(self, side: int, tests: Sequence[str]) -> dict[str, Counts]:
        return {test: profile.counts for test, profile in self.profiles(side, tests).items()}

    def profiles(self, side: int, tests: Sequence[str]) -> dict[str, Profile]:
        """Returns a profile of each of these tests that passes on this side."""
        if side == PATCH and tests:
            for test, reading in self._pairs.confined.passed_on_the_patch.items():
                if isinstance(reading, Profile):
                    self._profiles.setdefault((PATCH, test), reading)
        missing = [test for test in tests if (side, test) not in self._profiles]
        readings = self.run(side, {test: FirstRun(test, most_calls=0, most_peaks=0) for test in missing})
        for test in missing:
            self._profiles[side, test] = readings.get(test)
        profiles = {test: self._profiles[side, test] for test in tests}
        return {test: profile for test, profile in profiles.items() if profile}

    def run(self, side: int, meters: Mapping[str, Meter], *, is_warm: bool = False) -> dict[str, Any]:
        """Runs each test under its meter, and returns the readings of those that pass.

        They run confined where that may be enough. A test that the user's run has not had must show in that way that
        it needs no more than a local server.
        """
        waiting = {test: meter for test, meter in meters.items() if test not in self._comparing.barred}
        if not waiting or self._cap.is_reached:
            return {}
        readings = {}
        were_all_observed = waiting.keys() <= self._comparing.counted.keys()
        if not (were_all_observed and self._pairs.confined.refused):
            confined = self._pairs.confined if side == PATCH else self._pairs.confined_on_the_parent
            readings = self._readings_in(confined, side, waiting, is_warm=is_warm)
            waiting = {test: meter for test, meter in waiting.items() if self._needs_only_a_server(confined, test)}
        if waiting:
            readings |= self._readings_in(self._pairs.unconfined, side, waiting, is_warm=is_warm)
        return readings

    def _needs_only_a_server(self, confined: SessionPair, test: str) -> bool:
        return test in confined.refused and not self._runs.why_not_to_repeat([confined.refused[test]])

    def _readings_in(
        self, sessions: SessionPair, side: int, meters: Mapping[str, Meter], *, is_warm: bool
    ) -> dict[str, Any]:
        self._pairs.make_way_for(sessions)
        sessions.expect(list(meters))
        results = {test: sessions.on_one_tree(side, test, meter, is_warm=is_warm) for test, meter in meters.items()}
        return {test: result.reading for test, result in results.items() if result}
