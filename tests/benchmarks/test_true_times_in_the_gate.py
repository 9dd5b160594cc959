"""Calls that are not short, pure and repeatable, in the gate. Where time is real, the changes are gross."""

import re

import pytest

from tests.projects import FAKE_CLOCK

pytestmark = pytest.mark.usefixtures("checks_alone", "long_batches")


def slower(result):
    return {one["id"].split("::")[1]: one for one in result.decision["benchmarks"] if one["reason"] == "slower"}


def test_lazy_results_rare_costs_own_timers_changed_objects_and_first_calls(project):
    library = """
        import dataclasses, functools, itertools
        WORK, now, calls = {}, [0.0], itertools.count(1)
        def clock(): return now[0]
        def launch(): now[0] += WORK / 1000
        def items():
            for n in range(5): yield spend(20 * WORK)
        async def async_items():
            for n in range(5): yield spend(20 * WORK)
        def rare(): spend(100 + (WORK - 1) * 100_000 * (next(calls) % 1000 == 0))
        def bursts(): spend(100 + (WORK - 1) * 250 * (next(calls) % 1000 >= 900))
        @dataclasses.dataclass
        class Job:
            done: bool = False
        def finish(job):
            spend(10 if job.done else 100 * WORK)
            job.done = True
        def load(): spend(1000 * WORK**2)
        always, newly = functools.cache(load), functools.cache(load) if WORK > 1 else load
        def cached(): spend(20); always()
        def newly_cached(): spend(20); newly()
    """
    tests = """
        import lib, pytest
        def test_generator(benchmark): assert len(list(benchmark(lib.items))) == 5
        def test_async_generator(bench): bench(lib.async_items)
        def test_rare(bench): bench(lib.rare)
        def test_bursts(bench): bench(lib.bursts)
        def test_object(benchmark): benchmark(lib.finish, lib.Job())
        @pytest.mark.benchmark(timer=lib.clock)
        def test_timer(benchmark): benchmark.pedantic(lib.launch, rounds=1)
        def test_cached(bench): bench(lib.cached)
        def test_trade(bench): bench(lib.newly_cached)
    """
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": library.format(1), "test_a.py": tests})
    project.write({"lib.py": library.format(3)})
    result = project.against()
    found = slower(result)
    assert found.pop("test_cached")["first_call"]
    assert found.pop("test_bursts")["ratio"] > 1.2
    assert [one["id"] for one in result.decision["benchmarks"] if one["reason"] == "trade"] == ["test_a.py::test_trade"]
    assert {name: round(one["ratio"]) for name, one in found.items() if name != "test_rare"} == dict.fromkeys(
        ["test_generator", "test_async_generator", "test_object", "test_timer"], 3
    )
    assert found["test_rare"]["calls"] > 1000
    assert "the patch's first call 9.0" in result.output
    assert re.search(r"first call 1\.0\d -> 9\.0\d ms", result.output)


COMPUTES = """
    import itertools, os, time
    WORK, calls = 1, itertools.count()
    def compute():
        end = time.thread_time() + WORK * 0.015
        while time.thread_time() < end: sum(range(1000))
"""


def test_slow_calls_that_only_compute_share_a_core(project):
    tests = """
        import lib, time
        def test_computes(bench): bench(lib.compute)
        def test_sleeps(bench): bench(lambda: time.sleep(lib.WORK * 0.02))
    """
    project.commit({"lib.py": COMPUTES, "test_a.py": tests})
    project.edit("lib.py", "calls = 1", "calls = 4")
    result = project.against()
    assert set(slower(result)) == {"test_computes", "test_sleeps"}
    assert {line["case"] for line in result.lines("observation") if line["at_once"]} == {"test_a.py::test_computes"}


def test_a_crash_while_both_sides_share_a_core_is_the_patchs_failure(project, real_starts):
    project.commit({"lib.py": COMPUTES, "test_a.py": "import lib\ndef test_a(bench): bench(lib.compute)"})
    project.edit("lib.py", "end =", "end = os._exit(3) if next(calls) > 3 else")
    result = project.against("--maremark-explain=off")
    assert (result.code, result.reasons()) == (1, {"test_a": "invalid"})
