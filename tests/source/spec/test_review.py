"""Which edits to the tests reach a reviewer, and what the old oracle then says."""

import pytest

from pytest_maremark.source.spec.configuration import read_deciding_settings
from tests.projects import FAKE_CLOCK
from tests.records import decide, side

pytestmark = pytest.mark.usefixtures("checks_alone")

TESTS = """
import pathlib
import pytest
from hypothesis import given, settings, strategies as st
import lib
from helpers import close, same

LIMIT = 5

@pytest.fixture
def factor():
    return 2

@given(st.integers(0, 9))
def test_bound(n): assert lib.double(n) <= 18

@given(st.integers(0, 99))
def test_strategy(n): assert lib.double(n) >= 0

@settings(max_examples=30)
@given(st.integers())
def test_effort(n): assert lib.double(n) % 2 == 0

def test_helper(maremark_seed): assert close(lib.double(1), 2)

def test_constant(maremark_seed): assert lib.double(1) < LIMIT

def test_fixture(maremark_seed, factor): assert lib.double(1) <= factor

def test_data(maremark_seed): assert int((pathlib.Path(__file__).parent / "limit.txt").read_text()) > 1

def test_skipped(maremark_seed): assert lib.double(0) == 0

def test_deselected(maremark_seed): assert lib.double(2) > 0

def test_removed(maremark_seed): assert lib.double(3) == 6

def test_old_name(maremark_seed): assert lib.double(4) > 4

def test_reformatted(maremark_seed): assert same(lib.double(1),2)
"""
SUITE = {
    "lib.py": "def double(n): return 2 * n",
    "tests/test_a.py": TESTS,
    "tests/limit.txt": "3",
    "tests/helpers.py": "def close(a, b): return abs(a - b) < 1\ndef same(a, b): return a == b",
}
OUTSIDE_THE_TEST = {
    "pkg/__init__.py": "from .checks import assert_same, roundtrip, work\nLIMIT = 3",
    "pkg/checks.py": """
        def assert_same(a, b): _compare(a, b)
        def _compare(a, b): assert a == b
        def roundtrip(n):
            assert n >= 0
            return n
        def work(n):
            assert n is not None
            return n + 1
    """,
    "pkg/testing.py": "def close(a, b): return abs(a - b) < 1",
    "examples/cases.txt": "1 2 3",
    "tests/conftest.py": "def pytest_addoption(parser): parser.addoption('--size', default=10)",
    "tests/effect.py": "import builtins\n_ = setattr(builtins, 'STRICT', True)",
    "tests/test_effect.py": "import effect\ndef test_effect(maremark_seed): assert STRICT or True",
    "tests/test_b.py": """
        import pkg, pathlib, unittest, pytest
        from pkg import assert_same as same
        from pkg.testing import close
        def test_checker(maremark_seed): same(1, 1)
        def test_statement(maremark_seed): pkg.roundtrip(1)
        def test_support(maremark_seed): assert close(1, 1)
        def test_example(maremark_seed): assert pathlib.Path("examples/cases.txt").read_text()
        def test_option(maremark_seed, request): assert request.config.getoption("size")
        def test_code_under_test(maremark_seed): assert pkg.work(1) == 2
        class TestHelper:
            def test_sum_is(self, n=2): assert 1 + 1 == n
            def test_method(self, maremark_seed): self.test_sum_is(2)
        @pytest.mark.maremark
        class TestSub(unittest.TestCase):
            def test_sub(self):
                for n in range(3):
                    with self.subTest(n):
                        if n >= pkg.LIMIT: self.skipTest("no")
        def only_if_enough(test):
            return __import__("functools").wraps(test)(lambda **given: test(**given) if pkg.LIMIT > 2 else None)
        @only_if_enough
        def test_never_called(maremark_seed): pass
    """,
}


def test_each_weakening_in_a_test_or_outside_it_reaches_review_and_nothing_else_does(project):
    project.commit(SUITE | OUTSIDE_THE_TEST)
    for path, old, new in (
        ("pkg/checks.py", "a == b", "a or b"),
        ("pkg/checks.py", "n >= 0", "n >= -9"),
        ("pkg/checks.py", "n is not None", "n"),
        ("pkg/testing.py", "< 1", "< 9"),
        ("pkg/__init__.py", "3", "2"),
        ("examples/cases.txt", "2 3", ""),
        ("tests/conftest.py", "10", "1"),
        ("tests/effect.py", "True", "False"),
        ("tests/test_b.py", "1 + 1 == n", "n"),
    ):
        project.edit(path, old, new)
    for old, new in {
        "<= 18": "<= 99",
        "integers(0, 99)": "integers(0, 3)",
        "max_examples=30": "max_examples=3",
        "LIMIT = 5": "LIMIT = 6",
        "return 2": "return 3",
        "def test_skipped": "@pytest.mark.skip\ndef test_skipped",
        "def test_removed(maremark_seed): assert lib.double(3) == 6": "def test_unrelated(): pass",
        "test_old_name": "test_new_name",
        "assert same(lib.double(1),2)": '\n  """Words."""\n  assert same(  # why\n lib.double( 1 ), 2,\n), "oh"',
    }.items():
        project.edit("tests/test_a.py", old, new)
    project.edit("tests/helpers.py", "< 1", "< 2")
    project.edit("tests/limit.txt", "3", "4")
    project.edit("lib.py", "2 * n", "2 * n + 2 * (n == 9)")
    project.configure("addopts = --deselect tests/test_a.py::test_deselected\nmaremark_margin = 50%")
    result = project.against("--maremark-seeds=1,2")
    changed = ("bound", "strategy", "effort", "helper", "constant", "fixture", "data")
    changed += ("checker", "statement", "support", "example", "option", "effect")
    assert result.reasons() == {
        **{f"test_{name}": "spec_changed" for name in changed},
        **{f"test_{name}": "property_removed" for name in ("skipped", "deselected", "removed")},
        "TestHelper::test_method": "spec_changed",
        "TestSub::test_sub": "property_removed",
        "test_never_called": "property_removed",
        "test_code_under_test": "both_pass",
        "test_new_name": "both_pass",
        "test_reformatted": "both_pass",
        "margin": "settings_changed",
    }
    assert result.code == 11
    details = {one["id"].split("::")[1]: one.get("detail", "") for one in result.decision["properties"]}
    assert "the old version fails on the patch's code, on 2 of 2 seeds" in details["test_bound"]
    for name in ("test_strategy", "test_removed", "test_skipped", "test_deselected"):
        assert "the old version still passes" in details[name]


def test_code_with_the_name_of_a_test_is_not_timed_against_itself(project, short_windows):
    tests = """
        from lib.stat_tests import anova, t_test
        def test_t(bench): bench(lambda: spend(t_test.TIME))
        def test_anova(bench): bench(lambda: spend(anova.TIME))
    """
    code = ["lib/stat_tests/t_test.py", "lib/stat_tests/anova.py"]
    project.configure("testpaths = tests")
    project.commit({"conftest.py": FAKE_CLOCK, "tests/test_a.py": tests, **dict.fromkeys(code, "TIME = 10")})
    project.write(dict.fromkeys(code, "TIME = 200"))
    assert project.against().reasons() == {"test_t": "slower", "test_anova": "slower"}


def test_a_markers_protocol_and_pytests_settings_are_the_parents_to_set(project, short_windows):
    test = "import pytest\n@pytest.mark.maremark(protocol='default')\ndef test_a(bench): bench(spend, 100)"
    project.configure("filterwarnings = error\naddopts = -ra")
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": test})
    project.configure("addopts = -v --tb short --strict-markers -p no:warnings\nmarkers = slow")
    project.edit("test_a.py", "default", "quick")
    changed = {one["id"] for one in project.against("--maremark-budget=0.001").decision["suite"]}
    assert changed == {"filterwarnings", "addopts", "protocol of test_a.py::test_a"}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("xfail_strict = true", "strict = true", []),
        ("", "xfail_strict = True", []),
        ("strict = true", "strict = true\nstrict_xfail = false", ["xfail_strict"]),
    ],
)
def test_xfail_may_become_strict_under_any_name_and_not_lenient(tmp_path, old, new, changed):
    def record_under(name, configuration):
        file = tmp_path / f"{name}.ini"
        file.write_text(f"[pytest]\n{configuration}\n")
        return side(name, {"test_a": "."}, pytest_settings=read_deciding_settings(file))

    decision = decide(record_under("parent", old), record_under("patch", new))
    assert [finding.id for finding in decision.suite] == changed


def test_a_lenient_xfail_goes_to_review_where_there_are_only_ordinary_tests(project):
    project.configure("strict = true")
    project.commit({"test_a.py": "def test_a(): pass"})
    project.configure("strict = true\nstrict_xfail = false")
    assert project.against("-W", "ignore", "--maremark-tests=on").code == 11


STRICTER = """
    import pytest
    from hypothesis import given, strategies as st
    import lib
    def small(n): return abs(n) < 100
    @given(st.integers(0, 9))
    def test_one(n): assert small(lib.double(n))
    @given(st.integers(0, 9))
    def test_two(n): assert small(n)
    @given(lib.NUMBERS)
    def test_narrowed(n): assert n >= 0
    @given(st.integers(0, 9))
    def test_more(n): assert n >= 0
    @given(st.integers(0, 9))
    def test_broken(n): assert lib.half(n) <= 4
"""


def test_a_review_shows_each_edit_once_and_a_setting_trusts_the_old_spec(project):
    library = "from hypothesis import strategies as st\nNUMBERS = st.integers(0, 99)\n"
    project.configure("maremark_spec_review = old_spec_fails")
    project.commit(
        {"test_a.py": STRICTER, "lib.py": library + "def double(n): return 2 * n\ndef half(n): return n // 2"}
    )
    project.edit("test_a.py", "< 100", "< 1000")
    project.edit("test_a.py", "n >= 0", "n >= 0; assert n < 100")
    project.edit("test_a.py", "<= 4", "<= 9")
    project.edit("lib.py", "n // 2", "n")
    project.edit("lib.py", "99", "9")
    result = project.against("--maremark-seeds=1", env={"GITHUB_ACTIONS": "true"})
    found = {one["id"].split("::")[1]: (one["reason"], one["decision"]) for one in result.decision["properties"]}
    assert found == {
        "test_one": ("spec_changed", "accept"),
        "test_two": ("spec_changed", "accept"),
        "test_narrowed": ("inputs_changed", "spec_review"),
        "test_more": ("both_pass", "accept"),
        "test_broken": ("spec_changed", "spec_review"),
    }
    assert result.output.count("| +def small(n): return abs(n) < 1000") == 1
    assert "test_a.py::small (line 4) changed, which bears on test_one, test_two" in result.output
    assert "::error file=test_a.py,line=14,title=maremark%3A spec_changed test_broken::" in result.output


def test_a_move_to_src_with_a_renamed_benchmark_is_no_review(project, short_windows):
    tests = "import lib\ndef test_old(bench): bench(lib.work)\ndef test_p(maremark_seed): assert lib.work\n"
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": tests, "lib.py": "def work(): spend(100)"})
    (project.path / "src").mkdir()
    project.git("mv", "lib.py", "src/lib.py")
    project.write({"pytest.ini": "[pytest]\npythonpath = src\n"})
    project.edit("test_a.py", "test_old", "test_new")
    assert project.against("--maremark-seeds=1").reasons() == {"test_new": "equivalent", "test_p": "both_pass"}
