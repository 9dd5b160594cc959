"""Checks that still pass because the patch's code leads around them, or changed what they ask."""

import ast

import pytest

from pytest_maremark.source.spec.helpers import predicates_in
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
from hypothesis import given, settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule
import lib
from helpers import same_items

few = settings(max_examples=5, stateful_step_count=3)

@few
@given(st.lists(st.integers()))
def test_returns_early(items):
    result = lib.sort(items)
    if not lib.STRICT:
        return
    assert result == sorted(items)

@few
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
TestMachine.settings = few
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


RISES = "def pair(): return [1, 2]\ndef rises(items): return items[0] < items[1]\n"
EMPTIED = {"[1, 2]": "[]", "return items[0]": "return not items or items[0]"}
# For each module: its code, what the patch replaces in it, and what its one test asserts.
PREDICATES = {
    "reworded": (
        LIBRARY,
        {"a <= b": "not a > b", "sorted(items)\n": "sorted(list(items))\n"},
        "in_order(lib.sort([-2, 1, 3 * maremark_seed]))",
    ),
    "loosened": (
        LIBRARY,
        {"a <= b": "abs(a) <= abs(b)", "sorted(items)\n": "sorted(items, key=abs)\n"},
        "in_order(lib.sort([-2, 1, 3 * maremark_seed]))",
    ),
    "raises": (RISES, EMPTIED, "lib.rises(lib.pair())"),
    "does_not_load": (RISES + "CHECKED = rises(pair())", EMPTIED, "lib.rises(lib.pair())"),
    "tolerant": (
        "TOLERANCE = 0.1\ndef half(x): return x / 2\ndef is_close(a, b): return abs(a - b) < TOLERANCE",
        {"0.1": "2", "/ 2": "/ 3"},
        "lib.is_close(lib.half(8), 4)",
    ),
    "no_longer_fits": (
        "class Box:\n    def __init__(self, x): self._a = x\n    def holds(self, x): return self._a == x",
        {"_a": "_b"},
        "lib.Box(1).holds(1)",
    ),
}


def test_a_changed_predicate_cannot_hide_a_break_and_its_ticket_covers_no_further_one(project, checks_alone):
    for name, (code, _, assertion) in PREDICATES.items():
        alias = f"from {name} import is_sorted as in_order\n" if "in_order" in assertion else ""
        test = f"import {name} as lib\n{alias}def test_{name}(maremark_seed): assert {assertion}"
        project.write({f"{name}.py": code, f"test_{name}.py": test})
    project.commit()
    for name, (_, edits, _) in PREDICATES.items():
        for old, new in edits.items():
            project.edit(f"{name}.py", old, new)
    project.edit("test_tolerant.py", "test_tolerant", "test_renamed")
    result = project.against("--maremark-seeds=1,2")
    assert result.reasons() == {
        **dict.fromkeys(["test_reworded", "test_no_longer_fits"], "both_pass"),
        **dict.fromkeys(["test_loosened", "test_raises", "test_does_not_load", "test_renamed"], "spec_changed"),
    }
    assert result.code == 11
    for outcome in (
        "loosened.py::is_sorted, it fails on 2 of 2 seeds",
        "raises.py::rises, it fails on 2 of 2 seeds: IndexError",
        "does_not_load.py::rises, it does not run",
        "tolerant.py::TOLERANCE, it fails",
    ):
        assert f"with the parent's {outcome}" in result.output

    assert cli("sign", result.record.with_name("decision.json"), "--by", "reviewer").code == 0
    ticket = "--maremark-ticket=maremark-tickets"
    assert project.freeze(result.parent, result, ticket).code == 0
    project.edit("loosened.py", "sorted(items, key=abs)", "sorted(items, key=abs)[:2]")
    again = project.against("--maremark-seeds=1,2", ticket)
    covered = {one["id"].split("::")[1]: one.get("covered", False) for one in again.decision["properties"]}
    assert (again.code, covered["test_does_not_load"], covered["test_loosened"]) == (11, True, False)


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
