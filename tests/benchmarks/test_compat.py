"""Suites written for pytest-benchmark or CodSpeed, with neither, either or both installed."""

import json
import subprocess
import sys

import pytest

from tests.projects import XDIST

BENCHMARK, CODSPEED = "pytest_benchmark.plugin", "pytest_codspeed.plugin"
SUITE = {
    "conftest.py": "def pytest_benchmark_update_json(config, benchmarks, output_json): pass",
    "test_a.py": """
        import pytest
        from pytest_benchmark.fixture import BenchmarkFixture

        @pytest.mark.benchmark(group="sums", min_rounds=2, max_time=0.001)
        def test_call(benchmark: BenchmarkFixture):
            benchmark.extra_info["size"] = 3
            assert benchmark(sum, [1, 2], start=3) == 6
            if getattr(benchmark, "enabled", False):
                assert 0 < benchmark.stats.stats.min <= benchmark.stats["mean"]

        def test_decorator(benchmark):
            @benchmark
            def result():
                return 5
            assert result == 5

        def test_pedantic(benchmark):
            made = []
            setup = lambda: made.append([3, 1, 2]) or ((made[-1],), {})
            def sort(items):
                assert items == [3, 1, 2]
                items.sort()
                return items
            teardown = lambda items: items.clear()
            benchmark.pedantic(sort, setup=setup, teardown=teardown, rounds=3, warmup_rounds=1)
            assert made and not (getattr(benchmark, "enabled", False) and any(made))

        def test_rounds(benchmark):
            assert benchmark.pedantic(int, args=("11",), kwargs={"base": 2}, rounds=5, iterations=2) == 3

        def test_spent(benchmark):
            def total(numbers):
                result = sum(numbers)
                assert result == 45
                return result
            assert benchmark.pedantic(total, args=(iter(range(10)),), rounds=1) == 45

        @pytest.mark.benchmark
        def test_marker_alone():
            assert sorted(range(50))

        @pytest.fixture
        def queue():
            return [1]

        @pytest.mark.benchmark
        def test_marker_with_a_fixture(queue):
            queue.pop()
    """,
}
NAMES = [line.split("(")[0].split()[1] for line in SUITE["test_a.py"].splitlines() if "def test_" in line]


@pytest.mark.parametrize("installed", [(), (BENCHMARK,), (CODSPEED,), (BENCHMARK, CODSPEED)], ids=repr)
def test_a_suite_runs_unchanged(project, installed):
    project.write(SUITE)
    project.configure("filterwarnings = error\naddopts = --strict-markers --benchmark-disable --benchmark-sort=name")
    plugins = ",".join(installed)
    assert project.pytest(plugins=plugins).code == 0
    assert not (project.path / ".maremark").exists()
    result = project.record(plugins=plugins)
    assert result.code == 0
    assert result.statuses() == dict.fromkeys(NAMES, "pass")
    for name in NAMES:
        assert sum(line["case"].endswith(name) and line["valid"] for line in result.lines("observation")) >= 6


def test_without_our_flags_pytest_benchmark_is_itself(project):
    project.write({"test_a.py": "def test_a(benchmark): benchmark(sum, [1])"})
    result = project.pytest("--benchmark-max-time=0.001", plugins=BENCHMARK)
    assert result.code == 0
    assert "Name (time in" in result.output


@pytest.mark.parametrize("plugins", ["", BENCHMARK])
def test_benchmark_json_opens_in_their_compare(project, plugins):
    project.write(SUITE)
    assert project.record("--benchmark-json=times.json", "-k", "call or rounds", plugins=plugins).code == 0
    assert project.record("--benchmark-autosave", "-k", "call", plugins=plugins).code == 0
    first = json.loads((project.path / "times.json").read_text())["benchmarks"][0]
    assert (first["name"], first["group"], first["extra_info"]) == ("test_call", "sums", {"size": 3})
    command = [sys.executable, "-m", "pytest_benchmark", "compare", "times.json"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "test_call" in shown
    assert "test_rounds" in shown
    saved = subprocess.run([*command[:-1], "0001"], capture_output=True, text=True, check=True).stdout
    assert "test_call" in saved


@pytest.mark.parametrize(
    ("arguments", "plugins"),
    [
        (["--benchmark-compare-fail=mean:5%"], ""),
        (["--benchmark-json=times.json"], ""),
        (["--codspeed"], ""),
        (["--maremark", "--benchmark-compare", "--benchmark-compare-fail=mean:5%"], BENCHMARK),
        (["--maremark-against=main", "--benchmark-histogram"], BENCHMARK),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(project, arguments, plugins):
    project.commit(SUITE)
    result = project.pytest(*arguments, plugins=plugins)
    assert result.code == 4
    assert "would do nothing" in result.output


def test_benchmark_only_skips_the_rest_without_its_plugin(project):
    project.write({"test_a.py": "def test_a(benchmark): benchmark(int)\ndef test_b(): assert False"})
    assert "1 passed, 1 skipped" in project.pytest("--benchmark-only").output


def test_benchmarks_that_a_conftest_keeps_for_a_flag_are_measured_beside_the_properties(project):
    project.write(
        {
            "conftest.py": """
                import pytest, sys
                collect_ignore = [] if "--codspeed" in sys.argv else ["test_by_argv.py"]
                def pytest_ignore_collect(collection_path, config):
                    wanted = "test_by_hook.py" if config.getoption("codspeed") else "test_property.py"
                    if collection_path.name in {"test_by_hook.py", "test_property.py"} - {wanted}:
                        return True
                def pytest_collection_modifyitems(config, items):
                    for item in items:
                        if ("benchmark" in item.fixturenames) != config.getoption("--benchmark-only"):
                            item.add_marker(pytest.mark.skip)
            """,
            "test_by_argv.py": "def test_argv(benchmark): benchmark(int)",
            "test_by_hook.py": "def test_hook(benchmark): benchmark(int)",
            "test_property.py": "def test_seed(maremark_seed): pass",
        }
    )
    result = project.record("--maremark-seeds=1")
    assert result.statuses() == {"test_argv": "pass", "test_hook": "pass"}
    assert result.seeds("pass") == {"test_seed": [1]}


@pytest.mark.parametrize("plugins", ["", CODSPEED])
def test_codspeed_beside_our_flags_is_wrong_use(project, plugins):
    result = project.record("--codspeed", plugins=plugins)
    assert result.code == 4
    assert "--codspeed cannot be used" in result.output


def test_an_input_that_outlives_its_test_is_timed_once(project):
    project.write(
        {
            "test_a.py": """
                import time
                NAPS = map(time.sleep, [0.02])
                def test_once(benchmark):
                    benchmark.pedantic(list, args=(NAPS,), rounds=1)
            """
        }
    )
    result = project.record()
    (line,) = result.lines("observation")
    assert result.code == 0
    assert line["elapsed_us"] > 15_000


def test_the_gate_times_them_under_a_projects_own_configuration(project, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", "1")
    test = """
        import pytest, lib
        def test_call(benchmark): benchmark(lib.work, range(300))
        def test_spent(benchmark): benchmark.pedantic(lib.work, args=(iter(range(300)),), rounds=1)
        @pytest.mark.benchmark
        def test_marker(): lib.work(range(300))
    """
    project.configure("filterwarnings = error\naddopts = -n auto --cov=lib --cov-fail-under=100 --benchmark-disable")
    project.commit({"test_a.py": test, "lib.py": "def work(numbers): return sum(numbers)\ndef unused():\n  pass"})
    plugins = f"{BENCHMARK},{CODSPEED},{XDIST},pytest_cov.plugin"
    assert project.record(plugins=plugins).code == 0
    project.edit("lib.py", "sum(numbers)", "sum(numbers) + sum(range(50_000))")
    slower = dict.fromkeys(["test_call", "test_spent", "test_marker"], "slower")
    assert project.against("--cov-fail-under=50", plugins=plugins).reasons() == slower
