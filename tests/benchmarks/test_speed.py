"""`--maremark-against` and `--maremark-processes` on benchmarks, with a fake clock in every worker."""

import re
import statistics

import pytest

from pytest_maremark.measuring.statistics.comparisons import Rules
from pytest_maremark.measuring.statistics.error_rates import EARLY_CHECKPOINT
from pytest_maremark.measuring.statistics.stopping import StoppingRule
from pytest_maremark.record.events import Case
from pytest_maremark.record.protocol import PROTOCOLS, SUITE_ERROR_RATE
from pytest_maremark.settings import MARGIN
from pytest_maremark.system import usable_cores
from tests.projects import FAKE_CLOCK
from tests.records import observations

pytestmark = pytest.mark.usefixtures("checks_alone")

BENCHMARKS = """
    import itertools, lib
    def test_same(bench): bench(lambda: spend(lib.SAME))
    def test_slower(bench): bench(lambda: spend(lib.SLOWER))
    def test_faster(bench): bench(lambda: spend(lib.FASTER))
    def test_both(bench): bench.compare({"one": lambda: spend(lib.SAME), "two": lambda: spend(lib.SLOWER)})
    def test_rare(bench):
        calls = itertools.count(1)
        bench(lambda: spend(100 + lib.RARE * (next(calls) % 50 == 0)))
"""


def test_each_implementation_is_judged_against_itself(project, long_batches):
    project.commit(
        {"conftest.py": FAKE_CLOCK, "test_a.py": BENCHMARKS, "lib.py": "SAME = SLOWER = FASTER = 100; RARE = 0"}
    )
    project.write({"lib.py": "SAME, SLOWER, FASTER, RARE = 100, 105, 20, 5000"})
    result = project.against("--maremark-tests=on", "--junitxml", project.outputs / "junit.xml")
    assert result.reasons() == {
        "test_same": "equivalent",
        "test_slower": "slower",
        "test_faster": "faster",
        "test_both one": "equivalent",
        "test_both two": "slower",
        "test_rare": "slower",
    }
    found = {one["id"].split("::")[1]: one for one in result.decision["benchmarks"]}
    assert 1.04 < found["test_slower"]["low"] < found["test_slower"]["high"] < 1.06
    assert found["test_faster"]["pairs"] == 3 < found["test_slower"]["pairs"]
    assert result.code == 1
    assert "REJECT  3 of 6 checks" in result.output
    assert project.freeze(result.parent, result).decision["benchmarks"] == result.decision["benchmarks"]
    junit = (project.outputs / "junit.xml").read_text()  # pytest's own five cases, and then what blocks
    assert (junit.count("<testcase"), junit.count("<failure")) == (8, 3)


def test_the_patchs_benchmarks_run_on_both_trees(project, short_windows):
    project.commit(
        {
            "conftest.py": FAKE_CLOCK,
            "lib.py": "def old(n): spend(n)\ndef answer(): return spend(9) or 1",
            "test_a.py": """
                import pytest
                from lib import answer, old
                def test_kept(bench): bench(old, 100)
                def test_removed(bench): bench(old, 100)
                def test_skipped(bench): bench(old, 100)
                def test_wrong(bench): bench.compare({"answer": answer}, oracle=lambda: 1)
            """,
        }
    )
    project.write(
        {
            "lib.py": "def old(n): spend(3 * n)\ndef new(n): spend(n)\ndef answer(): return 2",
            "test_a.py": """
                import pytest
                from lib import answer, new, old
                def test_kept(bench): bench(old, 100)
                def test_added(bench): bench(old, 200)
                def test_new_code(bench): bench(new, 100)
                @pytest.mark.skip
                def test_skipped(bench): bench(old, 100)
                def test_wrong(bench): bench.compare({"answer": answer}, oracle=lambda: 1)
            """,
        }
    )
    assert project.against().reasons() == {
        "test_kept": "slower",
        "test_added": "slower",
        "test_new_code": "new_benchmark",
        "test_removed": "benchmark_removed",
        "test_skipped": "benchmark_skipped",
        "test_wrong": "invalid",
    }


def test_a_hang_or_a_crash_on_the_patch_rejects_and_the_rest_still_run(project, hangs, real_starts, short_windows):
    tests = "import lib\n" + "".join(f"def test_{name}(bench): bench(lib.{name})\n" for name in "abc")
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": tests, "lib.py": "a = b = c = lambda: spend(100)"})
    project.write({"lib.py": "import hanging, os\na, b, c = hanging.hang, os.abort, lambda: spend(10)"})
    result = project.against("--maremark-timeout=40")
    assert result.reasons() == {"test_a": "slower", "test_b": "invalid", "test_c": "faster"}
    assert project.leftovers() == []


def test_a_slow_fixture_is_not_charged_to_the_budget():
    protocol = PROTOCOLS["quick"]
    tracker = StoppingRule("b", 2, Rules(MARGIN, SUITE_ERROR_RATE), protocol)
    tracker.undecided, tracker.setup_s = {"f"}, 100 * protocol.pair_budget_s
    for side in tracker.lines:
        side.add(Case(case="b", implementations=["f"]))
    while tracker.open:
        for seed, side in enumerate(tracker.lines):
            for line in observations("b", "f", 100, pairs=tracker.repetitions + 1, seed=seed)[-40:]:
                side.add(line)
        tracker.review()
    assert (tracker.stopped, tracker.repetitions) == ("decided", EARLY_CHECKPOINT)


def test_a_call_too_slow_for_the_budget_is_incomplete_until_the_named_flag_is_given(project, short_windows):
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": "def test_a(bench): bench(spend, 60e6)"})
    project.write({"README": "harmless"})
    result = project.against("--maremark-all")
    assert (result.code, result.reasons()) == (12, {"test_a": "undecided"})
    assert project.against("--maremark-all", re.search(r"--maremark-budget=\d+", result.output)[0]).code == 0


def test_threads_keep_their_cores(project, real_starts, long_batches):
    project.commit(
        {
            "lib.py": "WORK = 1",
            "test_a.py": f"""
                import hashlib, lib, os
                from concurrent.futures import ThreadPoolExecutor
                data = bytes(100_000)
                def note(name):
                    with open(os.path.join({str(project.outputs)!r}, name), "a") as file:
                        print(len(os.sched_getaffinity(0)), file=file)
                def alone(): [hashlib.md5(data) for _ in range(lib.WORK)]; note("alone")
                def test_alone(bench): bench(alone)
                def test_threads(bench):
                    with ThreadPoolExecutor(2) as pool:
                        bench(lambda: (list(pool.map(hashlib.md5, [data] * 2 * lib.WORK)), note("threads"))[1])
            """,
        }
    )
    project.write({"lib.py": "WORK = 50"})
    alone, threads = (project.outputs / name for name in ("alone", "threads"))
    for log in (alone, threads):
        log.touch()  # the gate would put back a file that the user's run has made
    project.against()
    assert statistics.mode(alone.read_text().split()) == "1"
    assert statistics.mode(threads.read_text().split()) == str(len(usable_cores()))


def test_memory_growth_and_max_ratio_reject(project, short_windows):
    project.commit(
        {
            "conftest.py": FAKE_CLOCK,
            "lib.py": "SIZE, TIME = 10_000, 50",
            "test_a.py": """
                import lib, numpy
                def test_memory(bench): bench(lambda: (numpy.zeros(lib.SIZE), spend(3000 - lib.TIME * 9))[1])
                def test_limit(bench):
                    both = {"one": lambda: spend(lib.TIME**2), "two": lambda: spend(lib.TIME**3 / 100)}
                    bench.compare(both, max_ratio={"two": 1})
            """,
        }
    )
    project.write({"lib.py": "SIZE, TIME = 12_000, 300"})
    result = project.against("--maremark-memory")
    assert {"more_memory", "over_max_ratio"} <= set(result.decision["reasons"])


def test_processes_replicate_a_plain_run(project, real_starts):
    test = "def test_a(bench): bench.compare({'one': lambda: spend(100), 'two': lambda: spend(110)})"
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": test})
    result = project.record("--maremark-processes")
    assert result.code == 0
    assert result.verdicts() == {("test_a", "two"): "slower"}
    assert {line["repetition_id"] for line in result.lines("observation")} == set(range(1, 9))
    assert project.leftovers() == []


def test_a_conftest_that_needs_the_patchs_code(project, short_windows):
    conftest = FAKE_CLOCK + "\nfrom lib import {0}\ncollect_ignore = []\nif not {0}: {1}\n"
    harmless, unknown = "collect_ignore.append('x.py')", "print()"
    tests = "import lib\ndef test_a(bench): bench(lambda: spend(lib.TIME))"
    project.commit(
        {"conftest.py": conftest.format("OLD", harmless), "lib.py": "OLD, TIME = 1, 300", "test_a.py": tests}
    )
    project.write({"conftest.py": conftest.format("NEW", harmless), "lib.py": "NEW, TIME = 1, 100"})
    assert project.against().reasons() == {"test_a": "faster"}
    project.write({"conftest.py": conftest.format("NEW", unknown)})
    result = project.against()
    assert result.code == 11
    assert result.reasons() == {"test_a": "not_compared"}
    assert "NameError" in result.output
