"""The gate times the same work on both sides, and compares the answers."""

import pytest

from tests.projects import FAKE_CLOCK
from tests.shortcuts import shared_project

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
OBJECTS = """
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
BENCHMARKS_OF_OBJECTS = """
import objects as lib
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

ANSWERS = {"conftest.py": FAKE_CLOCK, "lib.py": LIBRARY, "test_a.py": BENCHMARKS, "examples/words.txt": "word " * 50}


def change_inputs_and_answers(project):
    project.write({"examples/words.txt": "word " * 60})
    project.edit("lib.py", "sum(xs)", "sum(xs) + 1")
    project.edit("lib.py", "xs.sort()", "xs.reverse()")
    project.edit("lib.py", "[x for x in xs]", "(x for x in xs)")
    project.edit("lib.py", "sum(x / 10 for x in xs)", "sum(xs) / 10")


def sent_to_review(result, module):
    """Returns the reason for each of the module's benchmarks that a person has to look at."""
    reasons = {}
    for finding in result.decision["benchmarks"]:
        path, name = finding["id"].split("::")
        if path == module and finding["decision"] == "spec_review":
            reasons[name] = finding["reason"]
    return reasons


@pytest.fixture(scope="module")
def other_work(tmp_path_factory):
    """A run of the gate on a patch that changes inputs, answers, and what the project's objects hold."""
    with shared_project(tmp_path_factory, for_benchmarks=True) as project:
        project.commit(ANSWERS | {"objects.py": OBJECTS, "test_objects.py": BENCHMARKS_OF_OBJECTS})
        change_inputs_and_answers(project)
        project.edit(
            "objects.py",
            '["emphasis", "link"], "1.0", "word " * 50, "done"',
            '["br", "emphasis", "link"], "1.1", "word", "oops"',
        )
        return project.against()


def test_other_inputs_and_other_answers_go_to_review(other_work):
    assert sent_to_review(other_work, "test_a.py") == {
        **dict.fromkeys(["test_answer", "test_once", "test_in_place", "test_lazy"], "result_changed"),
        **dict.fromkeys(["test_argument", "test_closure", "test_path"], "inputs_changed"),
    }
    assert other_work.code == 11
    assert "result was 6, and is 7" in other_work.output


def test_the_projects_own_object_may_gain_or_change_what_it_holds_but_not_lose_its_input(other_work):
    smaller = ["test_holds_its_input", "test_shape", "test_hidden", "test_nested_count", "test_its_own_holder"]
    assert sent_to_review(other_work, "test_objects.py") == {
        **dict.fromkeys(smaller, "inputs_changed"),
        **dict.fromkeys(["test_in_place", "test_warmed_up"], "result_changed"),
    }
    assert "Parser.text holds less than on the parent" in other_work.output


def test_the_records_alone_give_the_same_findings(project, other_work):
    scored_again = project.freeze(other_work.parent, other_work)
    assert scored_again.decision["benchmarks"] == other_work.decision["benchmarks"]


def test_separate_records_are_compared_too(project):
    project.commit(ANSWERS)
    parent = project.record("-k", "not once")
    change_inputs_and_answers(project)
    patch = project.record("-k", "not once")
    assert sent_to_review(project.freeze(parent, patch), "test_a.py") == {
        **dict.fromkeys(["test_answer", "test_in_place", "test_lazy"], "result_changed"),
        **dict.fromkeys(["test_argument", "test_closure", "test_path"], "inputs_changed"),
    }


def test_a_property_that_is_given_other_inputs_goes_to_review(project, checks_alone):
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
        @given(st.integers(least := int.from_bytes(os.urandom(6)), least + 9), st.builds(os.getpid))
        def test_unrepeatable(n, pid): pass
        @given(st.lists(st.sampled_from(["a", "b"])))
        def test_same(words): pass
    """
    library = "from hypothesis import strategies as st\nNARROWED, MAPPED, LIMIT = st.integers({}), st.integers(){}, {}"
    project.commit({"test_a.py": tests, "lib.py": library.format("", "", 10)})
    project.write({"lib.py": library.format(0, ".map(abs)", 9)})
    assert project.against("--maremark-seeds=1,2", "--maremark-all").reasons() == {
        **dict.fromkeys(["test_narrowed", "test_mapped", "test_assumed", "test_parameter[limit]"], "inputs_changed"),
        **dict.fromkeys(["test_unrepeatable", "test_same"], "both_pass"),
    }
