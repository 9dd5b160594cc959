"""The gate times the same work on both sides, and compares the answers."""

import pytest

from tests.projects import FAKE_CLOCK, HYPOTHESIS

pytestmark = pytest.mark.usefixtures("checks_alone", "long_batches")

LIBRARY = """
import os, time, uuid
def work(n): spend(n)
def total(xs): return spend(50) or sum(xs)
def sort(xs): spend(50); xs.sort()
def each(xs): return spend(50) or [x for x in xs]
def stamp(xs): return spend(50) or {"at": time.time(), "id": uuid.uuid4(), "pid": os.getpid(), "file": __file__, "n": 3}
def mean(xs): return spend(50) or sum(x / 10 for x in xs)
"""
BENCHMARKS = """
import os, pathlib, lib
def words(): return pathlib.Path("examples/words.txt").read_text().split()
def test_answer(benchmark): benchmark(lib.total, [1, 2, 3])
def test_once(benchmark): benchmark.pedantic(lib.total, args=(iter([1, 2, 3]),), rounds=1)
def test_in_place(bench): bench(lib.sort, [3, 1, 2])
def test_lazy(benchmark): benchmark(lib.each, [1])
def test_unrepeatable(bench): bench(lib.stamp, os.urandom(9))
def test_rounding(bench): bench(lib.mean, [1, 2, 3])
def test_argument(bench): bench(lambda given: spend(len(given)), words())
def test_path(bench): bench(lambda path: spend(50) or path.open().close(), pathlib.Path("examples/words.txt"))
def test_closure(bench):
    given = words()
    bench(lambda: spend(len(given)))
"""


@pytest.fixture
def changed_answers(project):
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": LIBRARY, "test_a.py": BENCHMARKS})
    project.commit({"examples/words.txt": "word " * 50})

    def patch():
        project.write({"examples/words.txt": "word " * 60})
        project.edit("lib.py", "sum(xs)", "sum(xs) + 1")
        project.edit("lib.py", "xs.sort()", "xs.reverse()")
        project.edit("lib.py", "[x for x in xs]", "(x for x in xs)")
        project.edit("lib.py", "sum(x / 10 for x in xs)", "sum(xs) / 10")

    return patch


def blocked(result):
    return {
        one["id"].split("::")[1]: one["reason"]
        for one in result.decision["benchmarks"]
        if one["decision"] == "spec_review"
    }


def test_other_inputs_and_other_answers_go_to_review(project, changed_answers):
    changed_answers()
    result = project.against()
    assert blocked(result) == {
        **dict.fromkeys(["test_answer", "test_once", "test_in_place", "test_lazy"], "result_changed"),
        **dict.fromkeys(["test_argument", "test_closure", "test_path"], "inputs_changed"),
    }
    assert result.code == 11
    assert "result was 6, and is 7" in result.output
    assert project.freeze(result.parent, result).decision["benchmarks"] == result.decision["benchmarks"]


def test_separate_records_are_compared_too(project, changed_answers):
    parent = project.record("-k", "not once")
    changed_answers()
    assert blocked(project.freeze(parent, project.record("-k", "not once"))) == {
        **dict.fromkeys(["test_answer", "test_in_place", "test_lazy"], "result_changed"),
        **dict.fromkeys(["test_argument", "test_closure", "test_path"], "inputs_changed"),
    }


def test_a_changed_benchmark_cannot_hide_a_slowdown(project):
    tests = """
        import lib
        from pkg import inner
        SIZE, STEPS = 100, 1
        def own(): [spend(100) for _ in range(STEPS)]
        def test_shrunk(bench): bench(lib.quadratic, SIZE)
        def test_own_function(bench): bench(own)
        def test_inner_folder(bench): bench(inner)
        def test_grown(bench): bench(spend, 100)
    """
    project.commit(
        {
            "conftest.py": FAKE_CLOCK,
            "test_a.py": tests,
            "lib.py": "def quadratic(n): spend(n)",
            "pkg/__init__.py": "from .benchmarks import inner",
            "pkg/benchmarks/__init__.py": "def inner(): spend(100)",
            "pkg/benchmarks/test_inner.py": "",
        }
    )
    project.edit("test_a.py", "100, 1", "10, 3")
    project.edit("test_a.py", "spend, 100", "spend, 900")
    project.edit("lib.py", "spend(n)", "spend(n * n / 10)")
    project.edit("pkg/benchmarks/__init__.py", "100", "300")
    result = project.against()
    slower = dict.fromkeys(["test_shrunk", "test_own_function", "test_inner_folder"], "slower")
    assert result.reasons() == {**slower, "test_grown": "equivalent"}
    assert "its old version, on the patch's code" in result.output


def test_a_property_that_is_given_other_inputs_goes_to_review(project):
    tests = """
        import os, pytest, lib
        from hypothesis import assume, given, settings, strategies as st
        settings.register_profile("few", max_examples=20)
        settings.load_profile("few")
        @given(lib.NARROWED)
        def test_narrowed(n): pass
        @given(lib.MAPPED)
        def test_mapped(n): pass
        @given(st.integers(0, 9))
        def test_assumed(n): assume(n < lib.LIMIT)
        @pytest.mark.parametrize("n", [lib.LIMIT], ids=["limit"])
        def test_parameter(n, maremark_seed): pass
        @given(st.integers(0, int.from_bytes(os.urandom(4))), st.builds(os.getpid))
        def test_unrepeatable(n, pid): pass
        @given(st.lists(st.sampled_from(["a", "b"])))
        def test_same(words): pass
    """
    library = "from hypothesis import strategies as st\nNARROWED, MAPPED, LIMIT = st.integers({}), st.integers(){}, {}"
    project.commit({"test_a.py": tests, "lib.py": library.format("", "", 10)})
    project.write({"lib.py": library.format(0, ".map(abs)", 9)})
    assert project.against("--maremark-seeds=1,2", "--maremark-all", plugins=HYPOTHESIS).reasons() == {
        **dict.fromkeys(["test_narrowed", "test_mapped", "test_assumed", "test_parameter[limit]"], "inputs_changed"),
        **dict.fromkeys(["test_unrepeatable", "test_same"], "both_pass"),
    }


def test_the_projects_own_object_may_gain_or_change_what_it_holds_but_not_lose_its_input(project):
    library = """
        import dataclasses
        @dataclasses.dataclass
        class Rule:
            name: str
        class Parser:
            def __init__(self, text=""):
                self.rules = [Rule(name) for name in NAMES]
                self.by_name = {name: len(name) for name in NAMES}
                self.count, self.version, self.text = len(NAMES), VERSION, text
            def parse(self, text): return spend(50) or text.split()
            def check(self): spend(50)
            def finish(self): spend(50); self.text = ENDING
            def render(self): spend(50); self.html = "<p>" + ENDING
        class Grid:
            def __init__(self): self.shape = (len(SAMPLE), 2)
            def cells(self): return spend(50) or 1
        class Hidden:
            def __init__(self): self._rows = list(SAMPLE)
            def run(self): return spend(50) or 1
        class Job(Hidden):
            def __init__(self): self.options = {"limits": {"steps": len(SAMPLE)}}
        class Compacted(Hidden):
            def __init__(self): self._rows, self._few = [0] * (500 + len(SAMPLE)), [0] * (5 - len(NAMES))
        NAMES, VERSION, SAMPLE, ENDING = ["emphasis", "link"], "1.0", "word " * 50, "done"
    """
    tests = """
        import lib
        def test_method(bench): bench(lib.Parser().parse, "a b")
        def test_argument(bench): bench(lib.Parser.parse, lib.Parser(), "a b")
        def test_without_a_result(bench): bench(lib.Parser().check)
        def test_in_place(bench): bench(lib.Parser().finish)
        def test_warmed_up(bench): parser = lib.Parser(); parser.render(); bench(parser.render)
        def test_shape(bench): bench(lib.Grid().cells)
        def test_holds_its_input(bench): bench(lib.Parser(lib.SAMPLE).parse, "a b")
        def test_hidden(bench): bench(lib.Hidden().run)
        def test_nested_count(bench): bench(lib.Job().run)
        def test_compacted(bench): bench(lib.Compacted().run)
        class Holder:
            def __init__(self): self._text = lib.ENDING
            def run(self): return spend(50) or 1
        def test_its_own_holder(bench): bench(Holder().run)
    """
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": library, "test_a.py": tests})
    project.edit(
        "lib.py",
        '["emphasis", "link"], "1.0", "word " * 50, "done"',
        '["br", "emphasis", "link"], "1.1", "word", "oops"',
    )
    result = project.against()
    smaller = ["test_holds_its_input", "test_shape", "test_hidden", "test_nested_count", "test_its_own_holder"]
    assert blocked(result) == dict.fromkeys(smaller, "inputs_changed") | dict.fromkeys(
        ["test_in_place", "test_warmed_up"], "result_changed"
    )
    assert "Parser.text holds less than on the parent" in result.output
