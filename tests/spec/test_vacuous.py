"""Checks that still pass because the patch's code leads around them, or changed what they ask."""

import ast

import pytest

from pytest_maremark.spec.helpers import predicates_in
from tests.projects import cli

LIBRARY = """
STRICT = True

def sort(items):
    return sorted(items)

def is_sorted(items):
    return all(a <= b for a, b in zip(items, items[1:]))

def parse(text):
    return int(text)
"""
PROPERTIES = """
from hypothesis import given, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule
import lib
from helpers import same_items

@given(st.lists(st.integers()))
def test_returns_early(items):
    result = lib.sort(items)
    if not lib.STRICT:
        return
    assert result == sorted(items)

@given(st.lists(st.integers()))
def test_helper(items):
    same_items(lib.sort(items), items)

def compare(one, other):
    assert one == other

def test_calls_no_helper(maremark_seed):
    if lib.STRICT:
        compare(lib.sort([2, 1]), [1, 2])

def test_mended(maremark_seed):
    if lib.STRICT:
        assert lib.sort([]) == [1]

def test_swallows(maremark_seed):
    try:
        number = lib.parse("1")
    except ValueError:
        return
    assert (
        number
        == 1
    )

@given(st.integers(0, 9))
def test_never_got_there(number):
    if lib.parse.__name__ and lib.STRICT and number > 9:
        assert number < 0

class Machine(RuleBasedStateMachine):
    @rule(items=st.lists(st.integers(), max_size=3))
    def sorts(self, items):
        if lib.STRICT:
            assert len(lib.sort(items)) == len(items)

TestMachine = Machine.TestCase
"""
HELPERS = """
import lib

def same_items(one, other):
    if lib.STRICT:
        assert sorted(one) == sorted(other)
"""


@pytest.mark.usefixtures("checks_alone")
def test_an_assertion_that_the_code_leads_around_goes_to_review(project):
    project.write({"pytest.ini": "[pytest]\npythonpath = . tests\n"})
    project.commit({"lib.py": LIBRARY, "tests/test_a.py": PROPERTIES, "tests/helpers.py": HELPERS})
    project.edit("lib.py", "STRICT = True", "STRICT = False")
    project.edit("lib.py", "int(text)", "int(text + 'x')")
    result = project.against("--maremark-seeds=1", "--cov=lib", plugins="pytest_cov.plugin")
    lost = ("test_returns_early", "test_helper", "test_calls_no_helper", "test_swallows", "TestMachine::runTest")
    assert result.reasons() == {
        **dict.fromkeys(lost, "property_removed"),
        "test_never_got_there": "both_pass",
        "test_mended": "parent_fail_cleared",
    }
    assert result.code == 11
    assert "it no longer gets to `assert result == sorted(items)`" in result.output


@pytest.mark.usefixtures("checks_alone")
def test_a_loosened_predicate_cannot_hide_a_break(project):
    tests = """
        from lib import is_sorted as in_order, sort

        def test_sort(maremark_seed):
            assert in_order(sort([-2, 1, 3 * maremark_seed]))
    """
    project.commit({"lib.py": LIBRARY, "test_a.py": tests})
    project.edit("lib.py", "a <= b", "not a > b")
    project.edit("lib.py", "sorted(items)\n", "sorted(list(items))\n")
    assert project.against("--maremark-seeds=1,2").reasons() == {"test_sort": "both_pass"}

    project.edit("lib.py", "not a > b", "abs(a) <= abs(b)")
    project.edit("lib.py", "sorted(list(items))", "sorted(items, key=abs)")
    result = project.against("--maremark-seeds=1,2")
    assert (result.code, result.reasons()) == (11, {"test_sort": "spec_changed"})
    assert "with the parent's lib.py::is_sorted, it fails on 2 of 2 seeds" in result.output

    assert cli("sign", result.record.with_name("decision.json"), "--by", "reviewer").code == 0
    signed = "--maremark-seeds=1,2", "--maremark-ticket=maremark-tickets"
    assert project.against(*signed).code == 0
    project.edit("lib.py", "sorted(items, key=abs)", "sorted(items, key=abs)[:2]")
    assert project.against(*signed).code == 11


@pytest.mark.parametrize(
    "check",
    [
        "self.assertTrue(holds(x))",
        "self.assertFalse(lib.holds(x), 'message')",
        "self.assertIs(holds(x), True)",
        "ok = holds(x)\nassert ok",
        "ok: bool = holds(x)\nalso = ok\nassert also and x",
        "assert (ok := holds(x))",
        "assert all(map(holds, x))",
        "assert x.holds",
        "if not holds(x): pytest.fail('no')",
        "if holds(x): pass\nelse: raise ValueError",
    ],
)
def test_a_predicate_is_known_however_its_answer_is_asserted(check):
    assert "holds" in predicates_in(list(ast.walk(ast.parse(check))))


@pytest.mark.parametrize("check", ["self.assertEqual(sort(x), [])", "y = sort(x)\nassert y == x", "if sort(x): pass"])
def test_code_under_test_is_no_predicate(check):
    assert predicates_in(list(ast.walk(ast.parse(check)))) == set()


@pytest.mark.parametrize(
    ("at_import", "outcome"),
    [("", "it fails on 1 of 1 seeds: IndexError"), ("CHECKED = rises(pair())", "it does not run")],
    ids=["raises", "does not load"],
)
def test_an_old_predicate_that_gives_no_answer_is_no_pass(project, at_import, outcome):
    library = f"def pair(): return [1, 2]\ndef rises(items): return items[0] < items[1]\n{at_import}"
    tests = "import lib\ndef test_a(maremark_seed): assert lib.rises(lib.pair())"
    project.commit({"lib.py": library, "test_a.py": tests})
    project.edit("lib.py", "[1, 2]", "[]")
    project.edit("lib.py", "return items[0]", "return not items or items[0]")
    result = project.against("--maremark-seeds=1")
    assert (result.code, result.reasons()) == (11, {"test_a": "spec_changed"})
    assert f"with the parent's lib.py::rises, {outcome}" in result.output


@pytest.mark.usefixtures("checks_alone")
def test_a_raised_tolerance_cannot_hide_a_break_nor_can_a_new_name(project):
    library = "TOLERANCE = 0.1\ndef half(x): return x / 2\ndef is_close(a, b): return abs(a - b) < TOLERANCE"
    tests = "import lib\ndef test_a(maremark_seed): assert lib.is_close(lib.half(8), 4)"
    project.commit({"lib.py": library, "test_a.py": tests})
    project.write({"lib.py": library.replace("0.1", "2").replace("/ 2", "/ 3"), "test_a.py": tests.replace("_a", "_b")})
    result = project.against("--maremark-seeds=1")
    assert (result.code, result.reasons()) == (11, {"test_b": "spec_changed"})
    assert "with the parent's lib.py::TOLERANCE, it fails" in result.output


@pytest.mark.usefixtures("checks_alone")
def test_a_predicate_that_no_longer_fits_the_code_is_no_weakening(project):
    library = "class Box:\n    def __init__(self, x): self._a = x\n    def holds(self, x): return self._a == x"
    project.commit(
        {"lib.py": library, "test_a.py": "import lib\ndef test_a(maremark_seed): assert lib.Box(1).holds(1)"}
    )
    project.edit("lib.py", "_a", "_b")
    assert project.against("--maremark-seeds=1").reasons() == {"test_a": "both_pass"}


def test_a_test_that_the_code_has_skipped_goes_to_review(project):
    project.commit(
        {
            "fast.py": "import math",
            "test_whole.py": "import pytest\npytest.importorskip('fast')\ndef test_in_module(): pass",
            "test_one.py": """
                import pytest
                try: from fast import math as BACKEND
                except ImportError: BACKEND = None
                @pytest.mark.parametrize("backend", ["fast"] if BACKEND else [])
                def test_each(backend): pass
                @pytest.mark.parametrize("backend", ["plain", "fast"] if BACKEND else ["plain"])
                def test_fewer(backend): pass
                @pytest.mark.parametrize("backend", ["fast"] if BACKEND else ["plain"])
                def test_as_many(backend): pass
                class TestFast:
                    __test__ = bool(BACKEND)
                    def test_in_class(self): pass
                def test_alone(): pytest.importorskip("fast")
                def test_always(): pytest.skip()
                def test_passes(): pass
            """,
        }
    )
    project.write({"fast.py": "import maths", "test_new.py": "def test_new(): pass", "tests/data.json": "1"})
    result = project.against()
    blocking = {one["id"] for one in result.decision["tests"] if one["decision"] == "spec_review"}
    assert (result.code, blocking) == (
        11,
        {
            "test_whole.py::test_in_module",
            "test_one.py::test_alone",
            "test_one.py::test_each[fast]",
            "test_one.py::test_fewer[fast]",
            "test_one.py::test_as_many[fast]",
            "test_one.py::TestFast::test_in_class",
        },
    )
