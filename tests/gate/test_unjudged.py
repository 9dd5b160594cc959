"""Complete records that leave too much open give `incomplete`."""

from pytest_maremark.record import events
from tests.records import benchmark_lines, decide, side

STEADY = {"t.py::steady": ".."}
NOT_REACHED = events.NotReached(tests=["t.py::late"], reason="it stopped at the first failure")


def timed(microseconds):
    return benchmark_lines("t.py::b", {"f": microseconds}, pairs=12, blocks=4)


def test_a_rejection_that_could_be_signed_does_not_excuse_tests_that_never_ran():
    parent = side("parent", STEADY, timed(100), pairing="p")
    patch = side("patch", STEADY, timed(150), pairing="p", extra=[NOT_REACHED])

    decision = decide(parent, patch)

    assert decision.benchmarks[0].reason == "slower"
    assert decision.decision == "incomplete"
    assert not decision.signable


def test_a_metric_that_the_deadline_cut_short_counts_beside_another_gap():
    changes = events.Changes(changes=[events.Change(id="lib.py::f", kind="function")])
    gaps = {"leak": "there is no sandbox", "time": events.OUT_OF_TIME}
    search = events.Weighed(functions=[], gaps={"lib.py::f": gaps})
    parent = side("parent", STEADY)
    patch = side("patch", STEADY, extra=[changes, search])

    decision = decide(parent, patch)

    assert decision.incomplete == [f"the costs of lib.py::f were not weighed, since {events.OUT_OF_TIME}"]


def test_the_records_of_a_strict_run_are_scored_strictly_without_being_asked():
    skipped = [events.Benchmark(case="t.py::b", status="skipped")]
    lenient = [side(name, STEADY, skipped) for name in ("parent", "patch")]
    strict = [side(name, STEADY, skipped, strict=True) for name in ("parent", "patch")]

    assert decide(*lenient).decision == "accept"
    assert decide(*strict).decision == "incomplete"
