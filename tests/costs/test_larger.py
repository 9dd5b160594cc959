"""Enlarging what users really pass and build: tables, objects with arrays, files, their own types, and state."""

import dataclasses

import numpy as np
import pandas
import polars
import pytest

from pytest_maremark.costs.enlarging import files
from pytest_maremark.costs.enlarging.lengths import shared_lengths
from pytest_maremark.costs.enlarging.recipes import Piece, Recipe, SharedLength, enlarged
from pytest_maremark.costs.enlarging.slots import slots_in
from tests.costs.conftest import FAKE_CLOCK, cost_of, costs_in
from tests.costs.test_growth import needs_a_sandbox


def larger(value, filling, count):
    (slot,) = slots_in({"value": value})
    (arguments,) = enlarged({"value": value}, Recipe(((slot.path, filling),)), count)
    return arguments["value"]


COLUMNS = {"price": [1.5, 2.5], "count": [1, 2], "name": ["a", "b"]}


@pytest.mark.parametrize("library", [pandas, polars])
def test_a_frame_keeps_its_columns_and_their_types(library):
    frame = library.DataFrame(COLUMNS)
    distinct = larger(frame, "distinct", 50)
    assert (distinct.shape, list(distinct.dtypes)) == ((100, 3), list(frame.dtypes))
    assert [len(set(distinct[name])) for name in COLUMNS] == [100] * 3
    assert len(set(larger(frame["name"], "equal", 50))) == 2


def test_the_index_of_a_larger_frame_stays_unique_and_sorted():
    days = pandas.date_range("2020-01-01", periods=2)
    frame = larger(pandas.DataFrame({"kind": pandas.Categorical(["x", "y"])}, index=days), "distinct", 9)
    assert (len(frame), frame.index.is_unique, frame.index.is_monotonic_increasing) == (18, True, True)
    assert set(frame["kind"]) == {"x", "y"}


@dataclasses.dataclass(frozen=True)
class Grid:
    axes: dict
    cells: np.ndarray
    shape: tuple
    labels: list


@pytest.mark.parametrize(("with_likely_parts", "columns"), [(False, 3), (True, 30)])
def test_all_parts_of_one_length_grow_together(with_likely_parts, columns):
    grid = Grid({"row": np.arange(2), "column": pandas.Index([5, 6, 7])}, np.zeros((2, 3)), (2, 3), ["a", "b", "c"])
    assert sorted(shared_lengths({"self": grid})) == [2, 3]
    enlarged({"self": grid}, Recipe(shared_length=SharedLength(3, with_likely_parts)), 10)
    assert grid.cells.shape == (len(grid.axes["row"]), len(set(grid.axes["column"]))) == (2, 30)
    assert (grid.shape, len(set(grid.labels))) == ((2, columns), columns)


def test_a_file_is_larger_only_for_the_length_of_a_trial(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("a\n")
    with files.standing_in(), path.open() as handle:
        pieces = (Piece("a\n", repeats=True),)
        assert larger(handle, pieces, 3).read() == larger(path, pieces, 3).read_text() == "a\na\na\n"
    assert path.read_text() == "a\n"


@needs_a_sandbox
def test_state_a_file_a_type_of_the_projects_and_a_coroutine_of_trio(weigh):
    library = """
        import trio
        def router():
            routes = {}
            def add(method, path):
                assert method == "GET"
                routes[path] = method
                spend(1)
            return add
        def opened(): return Pool.opened.append(0) or spend(1)
        class Pool:
            opened = []
        def used(): spend(5)
        def load(path): spend(len(open(path).readlines()))
        def area(size): spend(size.real)
        async def dedupe(items):
            await trio.sleep(0)
            spend(len(items))
    """
    tests = """
        import trio, lib
        def test_add():
            add = lib.router()
            add("GET", "/a")
        def test_used():
            lib.opened()
            assert lib.used() is None
        def test_load(tmp_path):
            (tmp_path / "rows").write_text("a\\n")
            assert lib.load(tmp_path / "rows") is None
        def test_area(): assert lib.area(2 + 0j) is None
        def test_dedupe(): assert trio.run(lib.dedupe, [1, 2]) is None
    """
    hook = "def pytest_maremark_enlarge(value, times): return value * times if type(value) is complex else None"
    edits = [
        ("lib.py", "method\n        spend(1)", "method\n        spend(len(routes))"),
        ("lib.py", "spend(5)", "spend(5 + len(Pool.opened) ** 2 / 10)"),
        ("lib.py", "readlines()))", "readlines()) ** 2 / 100)"),
        ("lib.py", "size.real", "size.real ** 2 / 100"),
        ("lib.py", "spend(len(items))", "spend(len(items) ** 2 / 100)"),
    ]
    result = weigh(["growth"], {"lib.py": library, "test_a.py": tests, "conftest.py": FAKE_CLOCK + hook}, edits)
    assert costs_in(result) == [(name, "growth", "blocks") for name in ("area", "dedupe", "load", "router", "used")]
    assert cost_of(result, "load")["evidence"][0].startswith("input of load: the file path holds")
    assert cost_of(result, "router")["evidence"][0].endswith("repeats, with distinct values, of: add('GET', '/a')")
    assert cost_of(result, "used")["evidence"][0].startswith("the rest of the test, after")


@needs_a_sandbox
def test_an_unchanged_function_that_makes_more_calls_is_enlarged(weigh):
    library = """
        class Font:
            def __init__(self): self.tables = [0]
        def visit(): spend(1)
        def _copy(font, pages):
            for _ in pages:
                for _ in font.tables: visit()
        def render(font): _copy(font, [1, 2])
    """
    tests = "import lib\ndef test_render():\n    assert lib.render(lib.Font()) is None"
    result = weigh(["growth"], {"lib.py": library, "test_a.py": tests}, [("lib.py", "[0]", "[0] * 20")])
    assert costs_in(result) == [("Font.__init__", "growth", "blocks")]


@needs_a_sandbox
def test_a_call_that_needs_a_thread_is_searched_in_the_session(project, weigh):
    library = """
        import concurrent.futures
        POOL = concurrent.futures.ThreadPoolExecutor(1)
        POOL.submit(int).result()
        def dedupe(items): POOL.submit(spend, len(items)).result() if items[2:] else spend(1)
    """
    files = {"lib.py": library, "test_a.py": "import lib\ndef test_f(): lib.dedupe([1, 2])"}
    result = weigh(["growth"], files, [("lib.py", "len(items)", "len(items) ** 2 / 100")])
    assert (costs_in(result), project.leftovers()) == ([("dedupe", "growth", "blocks")], [])


def test_a_pattern_is_tried_by_itself_wherever_it_is_kept(weigh):
    library = """
        import re
        class Rule:
            def __init__(self, pattern): self.matches = re.compile(f"^{pattern}$").match
        TAGS = Rule(r"(?:[a-z]+,)*[a-z]+")
        ALWAYS_SLOW = re.compile(r"(a+)+b")
        HARMLESS = re.compile(r"[0-9]+")
        NO_PATTERN = "(b+)+c"
        LONG = re.compile(r"^[a-z]+$")
        ONLY_MATCHED = re.compile(r"[a-z]+")
        PART = r"(?:[0-9]+,)*"
        WHOLE = re.compile("^" + PART + "$")
        def uses(text): return LONG.match(text), ONLY_MATCHED.match(text), HARMLESS.fullmatch(text)
        def built(word): return re.search(f"^{word}$", "a")
        def never_called(text): return text
    """
    edits = [
        ("lib.py", "(?:[a-z]+,)*[a-z]+", "(?:[a-z]+,?)+"),
        ("lib.py", "(a+)+b", "(a+)+bb"),
        ("lib.py", "^[a-z]+$", "^(?=.{40,})(?:[a-z0-9]+-?)+$"),
        ("lib.py", 'r"[a-z]+"', r'r"(?:\w+\s*)+"'),
        ("lib.py", "^{word}$", "^({word} ?)+$"),
        ("lib.py", "[0-9]+,)*", "[0-8]+,?)*"),
        ("lib.py", "[0-9]+", "[0-9_]+"),
        ("lib.py", "(b+)+c", "(d+)+c"),
        ("lib.py", "return text", r"return re.match(r'(?:x|xx)+ y', text, re.VERBOSE)"),
    ]
    tests = "import lib\ndef test_tags(): assert lib.TAGS.matches('red,blue') and lib.built('[a-y]+')"
    result = weigh(["growth"], {"lib.py": library, "test_a.py": tests}, edits)
    names = ("LONG", "PART", "TAGS", "built", "never_called")
    assert costs_in(result) == [(name, "growth", "blocks") for name in names]


@needs_a_sandbox
def test_a_busier_function_within_other_changed_code_gets_a_call_of_its_own(weigh):
    library = """
        class Column:
            __slots__ = ("notes", "unset")
            def __init__(self): self.notes = {"unit": "m"}
            def __getattr__(self, name): return self.notes.get(name)
            def copy(self): spend(len(self.notes))
        def align(): return [Column().copy(), 1]
    """
    busier = "spend(50 * len(self.notes)), [abs(n) for n in range(9)]"
    edits = [("lib.py", "spend(len(self.notes))", busier), ("lib.py", ", 1]", ", 2]")]
    result = weigh(["growth"], {"lib.py": library, "test_a.py": "import lib\ndef test_it(): lib.align()"}, edits)
    assert costs_in(result) == [("Column.copy", "growth", "blocks")]


@needs_a_sandbox
def test_a_call_is_enlarged_although_its_test_has_a_new_answer(weigh):
    library = "def unique(items):\n    spend(len(items))\n    return list(set(items))"
    tests = "import lib\ndef test_unique(): assert lib.unique([2, 1, 2]) == [1, 2]"
    edits = [
        (
            "lib.py",
            "len(items))\n    return list(set(items))",
            "len(items) ** 2)\n    return list(dict.fromkeys(items))",
        ),
        ("test_lib.py", "== [1, 2]", "== [2, 1]"),
    ]
    result = weigh(["growth"], {"lib.py": library, "test_lib.py": tests}, edits)
    assert costs_in(result) == [("unique", "growth", "blocks")]
