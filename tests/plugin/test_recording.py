"""A `--maremark` run as a whole: hooks, other plugins, its record and wrong use."""

import json
import re

import pytest

from tests.projects import FAKE_CLOCK, cli, read_lines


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
            # Validating and counting lines are traced, and are not timed.
            assert lib.traced[0] and sum(lib.traced) <= 3 and len(lib.traced) > 100
    """,
        }
    )
    result = project.record("--cov=lib", plugins="pytest_cov.plugin")
    assert result.code == 0
    assert re.search(r"lib.py +6 +1", result.output)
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
    result = project.record("--maremark-outliers=tukey", "--maremark-report=tukey.json")
    assert max(line["elapsed_us"] for line in result.lines("observation") if line["valid"]) > 2900

    header, *other_lines = result.lines()
    for policy in ("report", "mad"):
        lines = [header | {"outliers": policy}, *other_lines]
        project.write({f"{policy}.jsonl": "".join(f"{json.dumps(line)}\n" for line in lines)})
        assert cli("report", f"{policy}.jsonl", f"{policy}.json").code == 0

    for policy, largest in (("report", 3000), ("tukey", 300), ("mad", 300)):
        (timing,) = json.loads((project.path / f"{policy}.json").read_text())["cases"][0]["timings"]
        assert timing["time_us"]["maximum"] == pytest.approx(largest, rel=0.02)
        assert timing["outliers"]


def test_default_record_ignores_itself_and_is_never_overwritten(project):
    project.commit({"test_a.py": "def test_µ日本(bench):\n    bench(abs, 1)"})
    result = project.pytest("--maremark", env={"PYTHONIOENCODING": "ascii"})
    assert result.code == 0
    assert result.output.isascii()
    assert project.git("status", "--short") == ""
    (path,) = (project.path / ".maremark").glob("*.jsonl")
    before = path.read_bytes()
    refused = project.pytest("--maremark", f"--maremark-out={path}")
    assert refused.code == 4
    assert "already exists" in refused.output
    assert cli("freeze", path, path, "--decision", path).code == 4
    assert path.read_bytes() == before


@pytest.mark.parametrize("test", ["def test_a(): pass", "import pytest\n@pytest.mark.skip\ndef test_a(bench): pass"])
def test_measuring_nothing_is_no_success(project, test):
    project.write({"test_a.py": test})
    result = project.record()
    assert result.code == 5
    assert "nothing was measured" in result.output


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
    assert result.code == 4
    assert message in result.output
    assert "Traceback" not in result.output


def test_a_bad_setting_names_its_line(project):
    project.configure("maremark_protocol = fast")
    assert "pytest.ini:3: maremark_protocol: expected one of quick" in project.pytest("--maremark").output


def test_an_unused_plugin_imports_nothing_heavy(project, real_starts):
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
