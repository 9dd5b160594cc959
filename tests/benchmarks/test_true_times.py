"""Calls that are not short, pure and repeatable, in one process."""

import numpy as np
import pytest
import scipy.sparse

from pytest_maremark.measuring.values.equality import difference


def times(result, name):
    return [line["elapsed_us"] for line in result.lines("observation") if line["case"].endswith(name)]


def test_first_calls_endless_results_and_log_capture(project):
    project.write(
        {
            "test_a.py": """
                import functools, itertools, logging, time
                from pytest_maremark.measuring.values import lazy
                lazy.MAX_ITEMS = 1000
                def test_cached(bench): bench(functools.cache(lambda: time.sleep(0.05)))
                def test_one_round(benchmark): benchmark.pedantic(once, rounds=1)
                once = functools.cache(lambda: time.sleep(0.05))
                def test_endless(benchmark): assert list(itertools.islice(benchmark(itertools.count), 3)) == [0, 1, 2]
                def test_logging(bench, caplog):
                    bench(logging.getLogger("app").warning, "text")
                    assert len(caplog.records) == 1
                def test_stats(benchmark):
                    benchmark(int)
                    assert benchmark.stats["iterations"] >= 1 and benchmark.stats.name == "test_stats"
                    assert benchmark.stats.stats.as_dict()["min"] == benchmark.stats.stats.sorted_data[0]
            """
        }
    )
    result = project.record()
    assert result.code == 0
    assert "first call" in next(line for line in result.output.splitlines() if line.startswith("test_cached"))
    assert min(times(result, "test_one_round")) > 40_000
    assert "its result is endless" in result.output


@pytest.mark.parametrize("library", ["asyncio", "trio"])
def test_an_awaited_benchmark_runs_beside_its_fixtures_tasks(project, library):
    test = f"""
        import anyio, pytest
        @pytest.fixture
        def anyio_backend(): return {library!r}
        @pytest.fixture
        async def service():
            questions, answers = (anyio.create_memory_object_stream(1) for _ in range(2))
            async def serve():
                async for number in questions[1]: await answers[0].send(number + 1)
            async def ask(number):
                await questions[0].send(number)
                return await answers[1].receive()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(serve)
                yield ask
                tasks.cancel_scope.cancel()
        @pytest.mark.anyio
        async def test_bench(bench, service): assert await bench(service, 1) == 2
        @pytest.mark.anyio
        async def test_compat(benchmark, service): assert await benchmark(service, 1) == 2
    """
    project.write({"test_a.py": test})
    assert project.pytest(plugins="anyio.pytest_plugin").code == 0
    result = project.record(plugins="anyio.pytest_plugin")
    assert result.statuses() == {"test_bench": "pass", "test_compat": "pass"}
    assert times(result, "test_bench")


def test_slow_rivals_run_at_once_and_one_that_goes_wrong_is_still_found(project):
    test = """
        import itertools, time
        from pytest_maremark.measuring.timing.probing import AT_ONCE_FROM_S
        calls = itertools.count()
        def work():
            end = time.thread_time() + 1.2 * AT_ONCE_FROM_S
            while time.thread_time() < end: sum(range(1000))
            return 0
        def test_right(bench): bench.compare({"one": work, "four": lambda: [work() for _ in range(4)][0]})
        def test_drifts(bench): bench.compare({"one": work, "drifts": lambda: work() + (next(calls) > 3)})
        twice = itertools.count()
        def test_raises(bench): bench.compare({"one": work, "once": lambda: work() + 0 // (next(twice) - 1)})
    """
    project.write({"test_a.py": test})
    result = project.record()
    assert result.verdicts() == {
        ("test_right", "four"): "slower",
        ("test_drifts", "drifts"): "invalid",
        ("test_raises", "once"): "invalid",
    }
    assert any(line["at_once"] for line in result.lines("observation"))


def test_a_helper_process_is_not_lost_time(project):
    test = """
        import os, subprocess, sys
        SERVER = '''if True:
            import os, time
            while os.read(0, 64):
                end = time.thread_time() + 0.002
                while time.thread_time() < end: pass
                os.write(1, b"k")
        '''
        def test_helper(bench):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
            with subprocess.Popen([sys.executable, "-c", SERVER], stdin=-1, stdout=-1, bufsize=0) as child:
                os.set_blocking(child.stdout.fileno(), False)
                def ask():
                    child.stdin.write(b"q")
                    while child.stdout.read(1) is None: os.sched_yield()
                bench(ask)
    """
    project.write({"test_a.py": test})
    lines = project.record().lines("observation")
    assert np.median([line["preempted_us"] / line["elapsed_us"] for line in lines]) < 0.5


def test_sparse_matrices_are_compared_by_their_entries():
    matrix = scipy.sparse.csr_matrix(np.diag([1.0, np.nan, 3]))
    assert difference(matrix * 2, (matrix + matrix).tocoo()) is None
    assert difference(matrix, matrix.toarray()) is None
    assert difference(matrix, matrix * 2).startswith("result[0, 0]: expected")
