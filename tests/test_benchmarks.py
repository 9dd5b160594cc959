"""`bench` under pytest, as users run it."""

import json
import re

import pytest

from .projects import FAKE_CLOCK, cli, read_lines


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
    assert result.code == 1 and "past its max_ratio of 0.5" in result.output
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
    assert "1 failed, 1 passed" in result.output and "list is wrong against the baseline" in result.output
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
    assert result.code == 0 and len(re.findall(r"(49\.9|50\.[01]) µs", result.output)) == 3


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
            bench(len, Workload(lambda rng: rng.random(200_000).tolist(), datasets=2))
    """
        }
    )
    first, again, other = project.record(), project.record(), project.record("--maremark-seeds=5")
    prints = [run.lines("case")[0]["fingerprints"] for run in (first, again, other)]
    assert prints[0] == prints[1] and len({*prints[0], *prints[2]}) == 4
    assert first.record.stat().st_size < 300_000 and "0x" not in first.record.read_text()


def test_hooks(project):
    project.write(
        {
            "test_a.py": "def test_a(bench):\n    bench(abs, 1)",
            "conftest.py": """
        from pytest_maremark import JsonlSink, MemorySink, StreamSink, TeeSink
        from pytest_maremark.record.events import Observation

        memory = MemorySink()
        sink = TeeSink(memory, JsonlSink("copy.jsonl"), StreamSink(open("stream.jsonl", "w")))

        def pytest_maremark_event(event):
            sink.emit(event)

        def pytest_maremark_environment(environment):
            environment.performance["gpu"] = "none"

        def pytest_maremark_measure(trial):
            for runner in trial.runners:
                time = runner.run(7).elapsed_ns / 7000
                which = {"case": trial.case, "implementation": runner.name, "dataset_id": 0}
                trial.emit(Observation(**which, elapsed_us=time, iterations=7))
            return True

        def pytest_unconfigure():
            print("events:", len(memory.events))
    """,
        }
    )
    result = project.record()
    assert [line["iterations"] for line in result.lines("observation")] == [7]
    assert result.lines("run")[0]["environment"]["performance"]["gpu"] == "none"
    assert read_lines("copy.jsonl") == read_lines("stream.jsonl") == result.lines()
    assert f"events: {len(result.lines())}" in result.output


def test_coverage_and_frozen_clocks_do_not_reach_the_timer(project):
    project.write(
        {
            ".coveragerc": "[report]\nfail_under = 100",
            "lib.py": """
        import sys
        traced = []
        def work():
            traced.append(sys.gettrace() is not None or (hasattr(sys, "monitoring") and any(
                sys.monitoring.get_tool(tool) and sys.monitoring.get_events(tool) for tool in range(6))))
        def uncovered():
            pass
    """,
            "test_a.py": """
        import freezegun
        import lib

        def test_work(bench):
            with freezegun.freeze_time("2020-01-01"):
                bench(lib.work)
            assert lib.traced[0] and not any(lib.traced[1:]) and len(lib.traced) > 100
    """,
        }
    )
    result = project.record("--cov=lib", plugins="pytest_cov.plugin")
    assert result.code == 0 and re.search(r"lib.py +6 +1", result.output)
    assert all(line["valid"] and line["elapsed_us"] > 0 for line in result.lines("observation"))


def test_under_xdist_benchmarks_have_the_machine_to_themselves(project):
    project.write(
        {
            "test_a.py": """
        import os
        from pathlib import Path

        def test_timed(bench):
            assert len(list(Path().glob("seed-*"))) == 8
            bench(abs, 1)

        def test_property(maremark_seed):
            Path(f"seed-{maremark_seed}").write_text(os.environ["PYTEST_XDIST_WORKER"])
    """,
            "test_broken.py": "import missing",
        }
    )
    result = project.record("-n2")
    assert "9 passed, 1 error" in result.output
    assert {path.read_text() for path in project.path.glob("seed-*")} == {"gw0", "gw1"}
    assert [len(result.lines(kind)) for kind in ("run", "property", "benchmark", "collection_error", "summary")] == [
        1,
        8,
        1,
        1,
        1,
    ]


def test_outlier_policies_change_the_view_and_not_the_record(project):
    project.write(
        {
            "conftest.py": FAKE_CLOCK,
            "test_a.py": """
        import itertools
        def test_a(bench):
            calls = itertools.count()
            bench(lambda: spend(300 if next(calls) % 20 else 3000))
    """,
        }
    )
    for policy, largest in (("report", 3000), ("tukey", 300), ("mad", 300)):
        result = project.record(f"--maremark-outliers={policy}", "--maremark-report=out.json")
        (timing,) = json.loads((project.path / "out.json").read_text())["cases"][0]["timings"]
        assert timing["time_us"]["maximum"] == pytest.approx(largest, rel=0.02) and timing["outliers"]
        assert max(line["elapsed_us"] for line in result.lines("observation") if line["valid"]) > 2900


def test_default_record_ignores_itself_and_is_never_overwritten(project):
    project.commit({"test_a.py": "def test_µ日本(bench):\n    bench(abs, 1)"})
    result = project.pytest("--maremark", env={"PYTHONIOENCODING": "ascii"})
    assert result.code == 0 and result.output.isascii() and project.git("status", "--short") == ""
    (path,) = (project.path / ".maremark").glob("*.jsonl")
    before = path.read_bytes()
    refused = project.pytest("--maremark", f"--maremark-out={path}")
    assert refused.code == 4 and "already exists" in refused.output
    assert cli("freeze", path, path, "--decision", path).code == 4 and path.read_bytes() == before


@pytest.mark.parametrize("test", ["def test_a(): pass", "import pytest\n@pytest.mark.skip\ndef test_a(bench): pass"])
def test_measuring_nothing_is_no_success(project, test):
    project.write({"test_a.py": test})
    result = project.record()
    assert result.code == 5 and "nothing was measured" in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--maremark --maremark-seeds=3-1", "--maremark-seeds: expected whole numbers"),
        ("--maremark --maremark-margin=5", "--maremark-margin: expected a percentage"),
        ("--maremark --maremark-ticket=x", "--maremark-ticket has no effect with --maremark"),
        ("--maremark --codspeed", "--codspeed cannot be used"),
        ("--maremark-out=x", "--maremark-out needs --maremark"),
        ("--maremark-freeze a.jsonl b.jsonl", "a.jsonl: cannot be opened"),
    ],
)
def test_wrong_use(project, arguments, message):
    result = project.pytest(*arguments.split())
    assert result.code == 4 and message in result.output and "Traceback" not in result.output


def test_a_bad_setting_names_its_line(project):
    project.configure("maremark_protocol = fast")
    assert "pytest.ini:3: maremark_protocol: expected one of quick" in project.pytest("--maremark").output


def test_an_unused_plugin_imports_nothing_heavy(project):
    project.write(
        {
            "test_a.py": """
        import sys
        def test_a():
            assert not {"numpy", "scipy", "msgspec", "matplotlib", "yaml", "jinja2"} & sys.modules.keys()
    """
        }
    )
    assert project.pytest().code == 0
