"""The parts of the search that need no process."""

import ast
import datetime
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_maremark.differences.answers import contrast_of
from pytest_maremark.differences.boundaries import Boundary
from pytest_maremark.differences.ingredients import Ingredients
from pytest_maremark.differences.inside.messages import Answer, Description, Parameter, Raised
from pytest_maremark.differences.numbers import other_moment
from pytest_maremark.differences.scripts import nodes_in, parse_script, runnable_source_of, source_of
from pytest_maremark.differences.varying import Varying
from pytest_maremark.errors import MaremarkError
from pytest_maremark.record import events
from pytest_maremark.settings import resolve
from tests import records

SCRIPTS = [
    "f(-1, 2.5, b'x', [1, (2,)], {'a': {3}}, *rest, key=None, **more)[0].name",
    "(-2) ** g(1)[1:2, 3] + (7).real if not x else [n for n in range(3) if n > 1]",
    "class S(Base):\n    a = Field(1, f'{x!r:>3}')\n    def m(s, k=2): return k\ns = S()\ns['k'] = 1\ns.m(lambda: 3)",
    f"f(1e+308, {10**400}, -1e-320, float('nan'), '{'9' * 30}', '\\ud800', date(1, 1, 1), date(9999, 13, 40))",
    "await f(float('inf'), {**a, 'b': 1}, (yield_ := 2))",
]


def tree_of(source):
    return parse_script(source, lambda text: True)


@pytest.mark.parametrize("source", SCRIPTS)
def test_a_script_is_written_as_it_was_read(source):
    assert ast.dump(ast.parse(source_of(tree_of(source)))) == ast.dump(ast.parse(source))


def test_a_variable_that_is_read_once_gives_way_to_its_value():
    script = tree_of("args = [1, 2]\nmore = {'n': 3}\nbox = []\nbox.append(4)\nf(*args, box, **more)")
    assert source_of(script) == "box = []\nbox.append(4)\nf(1, 2, box, n=3)"


@settings(derandomize=True, max_examples=40)
@given(st.sampled_from(SCRIPTS), st.integers())
def test_every_variant_compiles(source, seed):
    varying = Varying(Ingredients(lambda text: True), random.Random(seed))
    script = tree_of(source)
    for _ in range(20):
        script = varying.variant_of(script).script
        assert compile(runnable_source_of(script), "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def test_variants_keep_to_annotations_and_to_the_types_that_tests_pass():
    ingredients = Ingredients(lambda text: True)
    parameters = [
        Parameter("count", 0, True, True, "", "int"),
        Parameter("way", 1, True, False, "'up'", "Literal['up', 'down']"),
        Parameter("limit", 2, True, False, "None", "int | None"),
    ]
    ingredients.add_description(Description({"move": parameters}, {}))
    varying = Varying(ingredients, random.Random(0))
    calls = []
    for _ in range(300):
        script = varying.variant_of(tree_of("move(3)")).script
        eval(source_of(script), {"move": lambda count, way="up", limit=None: calls.append((count, way, limit))})
    counts, ways, limits = zip(*calls, strict=True)
    assert (set(map(type, counts)), set(ways), set(map(type, limits))) == ({int}, {"up", "down"}, {int, type(None)})


def test_what_is_made_from_a_private_text_is_private():
    varying = Varying(Ingredients(lambda text: True), random.Random(0))
    script = parse_script("f('zqxjk', 'known')", lambda text: text == "known")
    for _ in range(300):
        for _, node in nodes_in(varying.variant_of(script).script):
            assert not (node.kind == "constant" and node.is_public and "zq" in node.value.lower())


@settings(derandomize=True, max_examples=40)
@given(st.dates(), st.integers())
def test_a_varied_date_is_valid(date, seed):
    fields = other_moment([date.year, date.month, date.day, 5, 6], random.Random(seed))
    assert len(fields) == 5
    assert datetime.datetime(*fields)


@settings(derandomize=True, max_examples=40)
@given(st.integers(1, 10**6))
def test_a_boundary_is_closed_in_on_from_both_sides(bound):
    boundary = Boundary(0, 10**6, near_path=False)
    while probes := boundary.probes():
        boundary.narrow(probes, [number >= bound for number in probes])
    assert (boundary.near, boundary.far) == (bound - 1, bound)


def raising(kind, message="", *, is_deliberate=True):
    return Answer(1, raised=Raised(kind, message, is_deliberate), branches=frozenset([("f", 0, 1)]))


@pytest.mark.parametrize(
    ("parent", "patch", "is_doubtful", "kind"),
    [
        (raising("ParseError"), raising("IndexError", is_deliberate=False), False, "exception"),
        (raising("ParseError"), raising("IndexError", is_deliberate=False), True, None),
        (raising("TypeError", is_deliberate=False), raising("IndexError", is_deliberate=False), False, None),
        (raising("ParseError", "a"), raising("ParseError", "b"), False, "message"),
        (Answer(1, raised=Raised("TypeError", "no such keyword", False)), Answer(1), False, None),
        (Answer(1, is_void=True), raising("ParseError"), False, None),
    ],
)
def test_which_exceptions_are_a_difference(parent, patch, is_doubtful, kind):
    contrast = contrast_of([parent], [patch], is_doubtful=is_doubtful)
    assert (contrast and contrast.kind) == kind


def decision_with(*lines, **header):
    changes = events.Changes(changes=[events.Change(id="a.py::f", kind="function")])
    reach = events.Reach(check="p", kind="property", ran=["a.py::f"])
    parent = records.side("parent", {"p": "."}, **header)
    return records.decide(parent, records.side("patch", {"p": "."}, extra=[changes, reach, *lines], **header))


def test_a_refactoring_of_which_nothing_was_compared_is_not_accepted():
    gap = events.Varied(gaps={"a.py::f": "there is no sandbox"})
    assert decision_with(gap).decision == "accept"
    assert decision_with(gap, refactoring=True).decision == "incomplete"
    assert decision_with(gap, strict=True).decision == "incomplete"
    compared = events.Varied(calls=9, calls_by_function={"a.py::f": 9})
    assert decision_with(gap, compared, refactoring=True).decision == "accept"


def test_a_difference_that_two_shards_found_is_one():
    fields = {"function": "a.py::f", "kind": "result", "parent": "1", "patch": "2"}
    lines = [
        events.Behaviour(check="t::a", call="f(100)", **fields),
        events.Behaviour(check="t::b", call="f(1)", **fields),
    ]
    assert [finding.detail for finding in decision_with(*lines).differences] == ["f(1) was 1, and is now 2"]


def test_a_refactoring_cannot_be_declared_with_the_search_off():
    with pytest.raises(MaremarkError, match="needs maremark_differences"):
        resolve({"differences": "off"}, {"refactoring": "on"})
