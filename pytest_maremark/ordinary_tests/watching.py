"""Finding out whether a test fails only because the gate watches which changes it reaches.

A *watched* session notes the changed functions that each test calls and the changed files that it reads, and a test may
notice that. A `Way` says whether failed tests run alone, or in order after the tests before them (`ways.py`).
"""

from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.runner.comparison.sessions import WatchingChangedAnOutcome

from .repeats import Way
from .ways import plan_a_repeat


def rule_out_watching(tests: PatchTests, failed: list[str], *, unwatched_ways: tuple[Way, Way]) -> None:
    """Raises `WatchingChangedAnOutcome`, which has the user's run made again unwatched, if watching is the cause.

    A test fails by the gate's fault if it passes unwatched and fails watched, twice in turns. The two unwatched runs go
    in `unwatched_ways`, and the watched ones in order. None of these runs is recorded.
    """
    if not (tests.users_journal and tests.sessions.is_watched):
        return
    crashed_or_hung = tests.crashed_or_hung
    suspects = [test for test in failed if test not in crashed_or_hung]
    for way in unwatched_ways:
        suspects = _failing_only_if_watched(tests, suspects, way, watched=False)
        suspects = _failing_only_if_watched(tests, suspects, "in_order", watched=True)
    # A second user's run would also be a second chance for any other test that failed, so there must be no other.
    if suspects and set(suspects) == set(tests.failed):
        raise WatchingChangedAnOutcome(suspects[0])


def _failing_only_if_watched(tests: PatchTests, suspects: list[str], way: Way, *, watched: bool) -> list[str]:
    """Runs the suspects once on the patch. It returns those that fail if this run is watched, and pass if it is not."""
    if not suspects:
        return []
    repeat = plan_a_repeat(tests, suspects, way)
    repeat.is_brief = True
    journal = tests.sessions.run_all(tests.trees.patch, repeat, watched=watched)
    as_expected = set()
    for line in journal.lines:
        has_failed = bool(line.failure)
        if line.status != "skip" and has_failed == watched:
            as_expected.add(line.id)
    return [test for test in suspects if test in as_expected]
