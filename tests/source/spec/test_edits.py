"""Which edits leave a spec as it was, which only make it stricter, and which change it."""

import ast
import textwrap

import pytest

from pytest_maremark.source.spec.closures import SpecIndex, SpecSource
from pytest_maremark.source.spec.decorators import pruned_decorators
from pytest_maremark.source.spec.layout import Layout, SpecRules
from pytest_maremark.source.spec.strengthening import only_strengthens

MODULE = """
import pytest
from hypothesis import assume, example, given, settings, strategies as st
from lib import decode, encode

CASES = [1, 2]
ALLOWED = [1, 2]

def numbers(): return st.lists(st.integers())
def is_short(xs): assume(len(xs) < 3); return True
def emptied(xs): xs.clear(); return True
def fails(): decode("!")
class Close(Base):
    name = 'a'
    @invariant()
    def holds(self): assert self
def is_list(xs): return isinstance(xs, list)

@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("j", CASES)
@given(numbers())
def test_it(j, k, xs):
    text = encode(xs)
    pieces = Close().split(text)
    assert decode(text) == xs
    assert all(map(len, pieces))
    for _ in decode(text): ...
    for x in xs:
        assert len(text) > 0 and k in ALLOWED
    with pytest.raises(Exception):
        decode("?")
        fails()
"""
CONFTEST = "def pytest_runtest_setup(item): item.get_closest_marker('lenient')\n"
FIRST = "    text = encode(xs)\n"
INVARIANT = "    @invariant()\n    def {}(self): assert True\n"
GIVEN = "@given(numbers())\n"


def parts(folder, module, conftest=CONFTEST, names=("test_it",)):
    folder.mkdir()
    (folder / "test_a.py").write_text(module)
    (folder / "conftest.py").write_text(conftest)
    index = SpecIndex(folder, Layout(["conftest.py", "test_a.py"], SpecRules()), [])
    test, fixtures = index.closures(SpecSource("test_a.py", names, ()))
    return (test.digest, fixtures.digest), fixtures.parts() | test.parts()


def judged(tmp_path, *edited):
    (old_hashes, old), (new_hashes, new) = parts(tmp_path / "old", MODULE), parts(tmp_path / "new", *edited)
    return (
        "same"
        if old_hashes == new_hashes
        else "stricter"
        if only_strengthens(old, new, gained_cases=False)
        else "changed"
    )


EDITS = {
    "same": [
        ("(j, k, xs):", "(j: int, k, xs: list[int]) -> None:"),
        ("text = ", "text: str = "),
        ("text", "encoded"),
        ("xs", "values"),
        ("for x in", "for item in"),
        ("numbers():", "numbers() -> st.SearchStrategy:"),
        (GIVEN, GIVEN + "@pytest.mark.slow\n@pytest.mark.timeout(5)\n"),
        (GIVEN, GIVEN + "@settings(deadline=None)\n"),
        ("CASES = [1, 2]", "CASES = [1, 2]\npytestmark = [pytest.mark.slow]"),
    ],
    "stricter": [
        (FIRST, FIRST + "    assert isinstance(text, str)\n"),
        (FIRST, "    assert is_list(xs)\n" + FIRST),
        (FIRST, FIRST + "    again = encode(xs)\n    assert again == text\n"),
        (FIRST, FIRST + "    if xs:\n        assert text\n"),
        ("in xs:\n", "in xs:\n        assert str(x) in text\n"),
        (GIVEN, GIVEN + "@example([0])\n"),
        (GIVEN, GIVEN + "@settings(max_examples=500)\n"),
        ('"k", [1, 2]', '"k", [0, 1, 2]'),
        ("CASES = [1, 2]", "CASES = [1, 2, 3]"),
        ("    def holds(self): assert self\n", "    def holds(self): assert self\n" + INVARIANT.format("also")),
    ],
    "changed": [
        (FIRST, "    return\n" + FIRST),
        (FIRST, "    if not xs:\n        return\n" + FIRST),
        (FIRST, "    assume(xs)\n" + FIRST),
        (FIRST, "    assert assume(xs)\n" + FIRST),
        (FIRST, "    assert is_short(xs)\n" + FIRST),
        (FIRST, "    pytest.skip()\n" + FIRST),
        (FIRST, "    xs = []\n" + FIRST),
        (FIRST, "    assert (xs := []) == []\n" + FIRST),
        (FIRST, "    assert xs.clear() is None\n" + FIRST),
        (FIRST, "    _ = patch_it()\n" + FIRST),
        (FIRST, "    assert emptied(xs)\n" + FIRST),
        ("    assert decode(text) == xs\n", "    assert decode(text) == xs\n    assert list(pieces)\n"),
        ("    assert decode(text) == xs\n", "    assert decode(text) == xs\n    assert '' not in pieces\n"),
        ("    for _ in decode(text): ...\n", ""),
        ("    def holds(self): assert self\n", "    def holds(self): assert self\n" + INVARIANT.format("holds")),
        ("def fails(): ", "def fails(): assert False; "),
        ("    name = 'a'\n", "    name = 'a'\n    tolerance = 9\n"),
        (FIRST, "    decode = lambda text: xs\n" + FIRST),
        (FIRST, FIRST + "    text = encode(decode(text))\n"),
        (
            "    assert decode(text) == xs\n",
            "    try:\n        assert decode(text) == xs\n    except Exception:\n        pass\n",
        ),
        ("    assert decode(text) == xs\n", "    if xs:\n        assert decode(text) == xs\n"),
        ("    assert decode(text) == xs\n", ""),
        ("decode(text) == xs", "text == text"),
        ('        decode("?")', '        assert False\n        decode("?")'),
        ("ALLOWED = [1, 2]", "ALLOWED = [1, 2, 3]"),
        ("ALLOWED = [1, 2]", "ALLOWED = [1, 2]\ndef len(x): return 1"),
        ("ALLOWED = [1, 2]", "ALLOWED = [1, 2]\nsettings.load_profile('quick')"),
        ('"k", [1, 2]', '"k", [1]'),
        (GIVEN, GIVEN + "@settings(max_examples=5)\n"),
        (GIVEN, GIVEN + "@example([0]).xfail()\n"),
        (GIVEN, GIVEN + "@pytest.mark.lenient\n"),
        (GIVEN, GIVEN + "@pytest.mark.filterwarnings('ignore')\n"),
        ("(j, k, xs)", "(j, xs, k)"),
    ],
}


@pytest.mark.parametrize(("expected", "old", "new"), [(kind, *edit) for kind in EDITS for edit in EDITS[kind]])
def test_an_edit(tmp_path, expected, old, new):
    assert old in MODULE
    assert judged(tmp_path, MODULE.replace(old, new)) == expected


def test_a_registered_marker_is_no_change(tmp_path):
    hook = "def pytest_configure(config):\n    config.addinivalue_line('markers', 'slow')\n"
    assert judged(tmp_path, MODULE.replace(GIVEN, GIVEN + "@pytest.mark.slow\n"), CONFTEST + hook) == "same"


@pytest.mark.parametrize(
    ("member", "expected"), [("def helper(self): pass", "same"), ("def setup_method(self): x()", "changed")]
)
def test_a_move_into_a_class(tmp_path, member, expected):
    head, marker, test = MODULE.partition("@pytest.mark.parametrize")
    inside = textwrap.indent(f"{member}\n{marker}{test}".replace("(j, k", "(self, j, k"), "    ")
    assert judged(tmp_path, f"{head}class TestIt:\n{inside}", CONFTEST, ("TestIt", "test_it")) == expected


def test_a_constant_of_a_library_helper_counts_though_the_test_names_it_too(tmp_path):
    def helpers_with(tolerance):
        folder = tmp_path / tolerance
        folder.mkdir()
        (folder / "lib.py").write_text(f"TOL = {tolerance}\ndef check_close(x):\n    assert abs(x) < TOL\n")
        (folder / "test_a.py").write_text("from lib import *\ndef test_it():\n    check_close(TOL / 2)\n")
        index = SpecIndex(folder, Layout(["lib.py", "test_a.py"], SpecRules()), [])
        test, _ = index.closures(SpecSource("test_a.py", ("test_it",), ()))
        return test.helpers

    assert helpers_with("1") != helpers_with("100")


def test_more_options_for_settings_are_not_taken_for_a_stricter_spec():
    def decorator(source):
        return ast.parse(source, mode="eval").body

    (kept,) = pruned_decorators([decorator("settings(**b)")], [decorator("settings(**a, **b)")])
    assert ast.unparse(kept) == "settings(**a, **b)"
