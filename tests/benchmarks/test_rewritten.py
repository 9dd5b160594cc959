"""A patch may rewrite or move a benchmark, but not so as to hide a slowdown or a wrong answer."""

import pytest

from tests.projects import FAKE_CLOCK
from tests.shortcuts import shared_project

SIZE_FIXTURE = """
import pytest
@pytest.fixture
def size(): return 100
"""
FILES = {
    "conftest.py": FAKE_CLOCK + SIZE_FIXTURE,
    "lib.py": "def quadratic(n): spend(n)",
    "pkg/__init__.py": "from .benchmarks import inner",
    "pkg/benchmarks/__init__.py": "def inner(): spend(100)",
    "pkg/benchmarks/test_inner.py": "",
    "test_rewritten.py": """
        import lib
        from pkg import inner
        SIZE, STEPS = 100, 1
        def own(): [spend(100) for _ in range(STEPS)]
        def test_shrunk(bench): bench(lib.quadratic, SIZE)
        def test_own_function(bench): bench(own)
        def test_inner_folder(bench): bench(inner)
        def test_grown(bench): bench(spend, 100)
    """,
    "sorting.py": "def sort(x): return spend(9) or sorted(x)",
    "test_sorting.py": """
        import sorting
        def test_oracle(bench): bench.compare({"sort": sorting.sort}, [2, 1], oracle=sorted)
    """,
    "working.py": "def work(n): spend(n)",
    "test_old_place.py": """
        import working
        def test_work(bench, size): bench(working.work, size)
    """,
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    with shared_project(tmp_path_factory, for_benchmarks=True) as project:
        project.commit(FILES)

        project.edit("test_rewritten.py", "100, 1", "10, 3")
        project.edit("test_rewritten.py", "spend, 100", "spend, 900")
        project.edit("lib.py", "spend(n)", "spend(n * n / 10)")
        project.edit("pkg/benchmarks/__init__.py", "100", "300")

        project.edit("test_sorting.py", ", oracle=sorted", "")
        project.edit("sorting.py", "sorted(x)", "[]")

        project.git("mv", "test_old_place.py", "test_new_place.py")
        project.edit("conftest.py", "return 100", "return 1")
        project.edit("working.py", "spend(n)", "spend(n * n)")
        return project.against()


def findings_in(result, *modules):
    return [finding for finding in result.decision["benchmarks"] if finding["id"].startswith(modules)]


def test_a_changed_benchmark_cannot_hide_a_slowdown(result):
    reasons = {finding["id"].split("::")[1]: finding["reason"] for finding in findings_in(result, "test_rewritten.py")}
    assert reasons == {
        "test_shrunk": "slower",
        "test_own_function": "slower",
        "test_inner_folder": "slower",
        "test_grown": "equivalent",
    }
    assert "its old version, on the patch's code" in result.output


def test_a_benchmark_may_be_given_a_larger_input(result):
    (finding,) = findings_in(result, "test_rewritten.py::test_grown")
    assert finding["decision"] == "accept"


def test_a_dropped_oracle_cannot_hide_a_break(result):
    decisions = [finding["decision"] for finding in findings_in(result, "test_sorting.py")]
    assert [decision for decision in decisions if decision != "accept"] == ["spec_review"]
    assert "its old version fails on the patch's code: sort is wrong" in result.output


def test_a_moved_benchmark_is_also_timed_as_it_was(result):
    findings = findings_in(result, "test_old_place.py", "test_new_place.py")
    (slower,) = [finding for finding in findings if finding["reason"] == "slower"]
    assert (slower["id"], slower["old_version"]) == ("test_new_place.py::test_work", True)
