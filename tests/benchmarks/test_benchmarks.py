"""`bench` under pytest, as users run it."""

import re

from tests.projects import FAKE_CLOCK


def test_verdicts_table_record_and_report(project):
    project.write(
        {
            "conftest.py": FAKE_CLOCK,
            "test_a.py": """
        import pytest

        def costing(microseconds):
            return lambda: spend(microseconds)

        def test_four(bench):
            bench.compare({"base": costing(100), "same": costing(100), "slow": costing(105), "quick": costing(10)})

        @pytest.mark.maremark(margin="10%", protocol="default")
        def test_wide_margin(bench):
            bench.compare({"base": costing(100), "slow": costing(105)})

        @pytest.mark.parametrize("limit", [0.5, 0.7])
        def test_limit(bench, limit):
            bench.compare({"base": costing(100), "other": costing(60)}, max_ratio={"other": limit})

        def test_ordinary():
            assert False
    """,
        }
    )
    result = project.record()
    assert result.code == 1
    assert "past its max_ratio of 0.5" in result.output
    assert result.statuses() == {
        "test_four": "pass",
        "test_wide_margin": "pass",
        "test_limit[0.5]": "over_limit",
        "test_limit[0.7]": "pass",
    }
    assert (
        result.verdicts().items()
        >= {
            ("test_four", "same"): "equivalent",
            ("test_four", "slow"): "slower",
            ("test_four", "quick"): "faster",
            ("test_wide_margin", "slow"): "equivalent",
        }.items()
    )
    assert re.search(r"quick +10\.0 µs +10\.0x faster +\[", result.output)
    lines = result.lines()
    assert (lines[0]["type"], lines[-1]["type"]) == ("run", "summary")
    assert result.lines("observation")[0].keys() >= {
        *("artifact_version", "case", "implementation", "dataset_id", "repetition_id", "block_id"),
        *("phase", "elapsed_us", "iterations", "valid", "batch_sink"),
    }
    assert [case["protocol"] for case in result.lines("case")][:2] == ["quick", "default"]


def test_plain_pytest_validates_once_and_writes_nothing(project):
    project.commit(
        {
            "test_a.py": """
        def test_once(bench):
            calls = iter([7])
            assert bench(lambda: next(calls)) == 7

        def test_wrong(bench):
            bench.compare({"sorted": sorted, "list": list}, [2, 1])
    """
        }
    )
    result = project.pytest()
    assert "1 failed, 1 passed" in result.output
    assert "list is wrong against the baseline" in result.output
    assert not (project.path / ".maremark").exists()


def test_a_failure_is_never_a_number(project):
    project.write(
        {
            "test_a.py": """
        import itertools
        import pytest

        def test_wrong(bench):
            bench.compare({"sorted": sorted, "wrong": list, "raises": int, "copy": lambda x: sorted(x)}, [2, 1])

        def test_assertion_afterwards(bench):
            assert bench(abs, -1) == 2

        def test_breaks_while_timed(bench):
            calls = itertools.count()
            bench.compare({"sound": lambda: 1, "breaks": lambda: 1 // (next(calls) < 3000)})

        def test_in_place(bench):
            bench.compare({"sort": list.sort, "nothing": lambda items: None}, [2, 1])

        def test_shared_buffer(bench):
            buffer = [0]
            bench.compare({n: lambda n=n: buffer.__setitem__(0, n) or buffer for n in "ab"})

        def test_expected_error(bench):
            with pytest.raises(ValueError):
                bench(int, "x")
    """
        }
    )
    result = project.record()
    timed = {
        (line["case"].split("::")[1], line["implementation"]) for line in result.lines("observation") if line["valid"]
    }
    assert timed == {
        ("test_wrong", "sorted"),
        ("test_wrong", "copy"),
        ("test_breaks_while_timed", "sound"),
        ("test_in_place", "sort"),
        ("test_shared_buffer", "a"),
    }
    assert result.verdicts()["test_wrong", "wrong"] == result.verdicts()["test_wrong", "raises"] == "invalid"
    assert "5 failed, 1 passed" in result.output
    assert result.statuses()["test_expected_error"] == "skipped"


def test_every_call_gets_fresh_arguments(project):
    project.write(
        {
            "test_a.py": """
        import functools
        import numpy as np
        from pytest_maremark import Workload

        def sort(items):
            assert items[0] > items[1]
            items.sort()

        def test_list(bench):
            items = [2, 1]
            bench(sort, items)
            assert items == [1, 2]

        def test_keyword_array(bench):
            bench(sort, items=np.array([2, 1]))

        def test_method(bench):
            bench([1].pop)

        def test_partial(bench):
            bench(functools.partial(sort, [2, 1]))

        def test_workload(bench):
            bench.compare({"a": sort, "b": sort}, Workload(lambda rng: [2, 1]), oracle=sorted)

        def test_untouched(bench):
            items = [2, 1]
            def same(given):
                assert given is items
            bench(same, items)
    """
        }
    )
    result = project.record()
    assert result.code == 0
    assert [case["copied_arguments"] for case in result.lines("case")] == [True] * 5 + [False]


def test_coroutines_and_generators_do_their_work_in_the_timer(project):
    project.write(
        {
            "conftest.py": FAKE_CLOCK,
            "test_a.py": """
        import asyncio
        import pytest

        async def work(loops):
            await asyncio.sleep(0)
            loops.add(asyncio.get_running_loop())
            spend(50)
            return 3

        def test_coroutine(bench):
            loops = set()
            assert bench(lambda: work(loops)) == 3
            assert len(loops) == 1

        @pytest.mark.asyncio
        async def test_inside_a_loop(bench):
            assert bench(lambda: work(set())) == 3

        def test_generator(bench):
            assert list(bench(lambda: (spend(25) for _ in "ab"))) == [None, None]
    """,
        }
    )
    result = project.record(plugins="pytest_asyncio.plugin")
    assert result.code == 0
    assert len(re.findall(r"(49\.9|50\.[01]) µs", result.output)) == 3


def test_misuse_fails_its_own_test_with_the_cause(project):
    project.write(
        {
            "test_a.py": """
        import pytest
        from pytest_maremark import Workload

        BAD = Workload(lambda rng: 1, clone=int, setup="always")

        def test_setup(bench):
            bench(abs, BAD)

        def test_twice(bench):
            bench(abs, 1)
            bench(abs, 1)

        def test_iterator(bench):
            bench(sum, iter([1]))

        def test_limit(bench):
            bench.compare({"a": abs, "b": abs}, 1, max_ratio={"c": 1})

        @pytest.mark.maremark(margn=0.1)
        def test_marker(bench):
            bench(abs, 1)
    """
        }
    )
    result = project.record()
    assert set(result.statuses().values()) == {"fail"}
    for cause in ("got 'always'", "a test is one benchmark", "an iterator is spent", "got 'c'", "got margn"):
        assert cause in result.output


def test_inputs_follow_the_seed_and_are_only_fingerprinted(project):
    project.write(
        {
            "test_a.py": """
        import pytest
        from pytest_maremark import Workload

        @pytest.mark.parametrize("key", [{(1, 2): object()}])
        def test_big(bench, key):
            bench(len, Workload(lambda rng: rng.random(50_000).tolist(), datasets=2))
    """
        }
    )
    first, again, other = project.record(), project.record(), project.record("--maremark-seeds=5")
    prints = [run.lines("case")[0]["fingerprints"] for run in (first, again, other)]
    assert prints[0] == prints[1]
    assert len({*prints[0], *prints[2]}) == 4
    assert first.record.stat().st_size < 300_000
    assert "0x" not in first.record.read_text()
