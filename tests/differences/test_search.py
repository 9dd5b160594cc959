"""Whole runs of the gate: what is found, what is no difference, and what becomes of either."""

import json
import textwrap

from tests.differences.conftest import differences_in
from tests.projects import cli

SHOP = """
    import dataclasses, datetime
    DOMAIN = "shop.example"
    def allowed(host):
        return host == DOMAIN or host.endswith("." + DOMAIN)
    @dataclasses.dataclass
    class Item:
        price: int
        count: int = 1
    class Cart:
        def __init__(self):
            self.items = []
        def add(self, item):
            self.items.append(item)
        def total(self):
            total = sum(item.price * item.count for item in self.items)
            return total if total >= 5000 else total + 499
    def top(values):
        return sorted(values, reverse=True)[:2]
    def next_year(day):
        try: return day.replace(year=day.year + 1)
        except ValueError: return day.replace(year=day.year + 1, day=28)
    async def greet(name, mark=None):
        return name + ("!" if mark is None else mark)
"""
SHOP_TESTS = """
    import asyncio, datetime, unittest, pytest
    from shop import *
    @pytest.mark.parametrize("host, is_allowed", [("www.shop.example", True), ("evil.test", False)])
    def test_allowed(host, is_allowed):
        assert allowed(host) == is_allowed
    @pytest.fixture
    def item(): return Item(1200, 2)
    def test_total(item):
        cart = Cart()
        cart.add(item)
        assert cart.total() == 2899
    def test_year():
        assert next_year(datetime.date(2021, 3, 4)).year == 2022
    class TestOthers(unittest.IsolatedAsyncioTestCase):
        def setUp(self): self.values = [3, 2, 1]
        def test_top(self):
            self.assertEqual(top(self.values), [3, 2])
        async def test_greet(self):
            self.assertEqual(await greet("Ann", mark="?"), "Ann?")
"""
WRONG_HOSTS = ("shop.py", 'host == DOMAIN or host.endswith("." + DOMAIN)', "host.endswith(DOMAIN)")
WRONG_REFACTORINGS = [
    WRONG_HOSTS,
    ("shop.py", "return total if total >= 5000 else", "if total > 5000:\n            return total\n        return"),
    ("shop.py", "return sorted(values, reverse=True)[:2]", "values.sort(reverse=True)\n    return values[:2]"),
    ("shop.py", "except ValueError", "except OverflowError"),
    ("shop.py", '("!" if mark is None else mark)', '(mark or "!")'),
]


def test_wrong_refactorings_are_listed_with_pins_that_run(project, compare):
    result = compare({"shop.py": SHOP, "test_shop.py": SHOP_TESTS}, WRONG_REFACTORINGS, env={"GITHUB_ACTIONS": "true"})
    found = differences_in(result)
    assert result.code == 0
    assert {name: entry["kind"] for name, entry in found.items()} == {
        "allowed": "result",
        "Cart.total": "result",
        "top": "argument",
        "next_year": "exception",
        "greet": "result",
    }
    assert not any(entry["tested"] or entry["blocks"] for entry in found.values())
    assert (found["allowed"]["parent"], found["allowed"]["patch"]) == ("False", "True")
    assert found["allowed"]["pin"] == f"assert not {found['allowed']['call']}"
    assert (found["Cart.total"]["parent"], found["Cart.total"]["patch"]) == ("5000", "5499")
    assert "5 changes of behaviour that no test shows" in result.output
    assert "No test runs: shop.py:17, shop.py:24\n" in result.output
    assert "::notice file=shop.py,line=4,title=maremark%3A behaviour_differs allowed" in result.output

    pins = [
        f"    async def test_{number}(self):\n{textwrap.indent(entry['pin'], ' ' * 8)}\n"
        for number, entry in enumerate(found.values())
    ]
    pinned = textwrap.dedent(SHOP_TESTS) + "class TestPins(unittest.IsolatedAsyncioTestCase):\n" + "".join(pins)
    project.write({"test_pins.py": pinned})
    assert "5 failed" in project.pytest("test_pins.py::TestPins").output
    project.git("stash")
    assert "5 passed" in project.pytest("test_pins.py::TestPins").output

    for report in (project.fresh(".md"), project.fresh(".html")):
        assert cli("report", result.record, report, "--parent", result.parent.record).code == 0
        assert "assert not allowed(" in report.read_text(encoding="utf-8")


def test_chance_a_clock_a_set_and_a_helpers_own_rules_are_no_difference(project, compare):
    project.add_to_controller("from pytest_maremark.differences import thresholds; thresholds.EFFORT //= 4")
    library = """
        import itertools, os, random, time, uuid
        STARTED = time.time_ns(), os.getpid()
        class Token: pass
        def describe(words):
            return {"id": uuid.uuid4(), "at": time.time_ns(), "coin": random.random() < 0.5, "size": len(words)}
        def session(name): return f"{name} {STARTED} {Token()}"
        def tags(words): return list(set(words))
        def ids(numbers): return list(set(numbers))
        def unique(words): return list(dict.fromkeys(words))
        def third(number): return number / 3
        def _first(word): return word[0] if word else ""
        def initials(name): return "".join(_first(word) for word in name.split())
    """
    tests = """
        from lib import *
        def test_all():
            assert describe(["a"])["size"] == 1
            assert session("ann")
            assert len(tags(["a", "b", "c"])) == 3
            assert len(ids([8, 1, 16])) == len(unique(["a", "b", "c"])) == 3
            assert third(3.0) == 1
            assert initials("Ann Lee") == "AL"
    """
    edits = [
        ("lib.py", "random.random() < 0.5", "random.random() >= 0.5"),
        ("lib.py", 'f"{name} {STARTED} {Token()}"', '"%s %s %s" % (name, STARTED, Token())'),
        ("lib.py", "list(set(words))", "list({*reversed(words), *range(40)} - {*range(40)} | set(words))"),
        ("lib.py", "list(set(numbers))", "list(set(numbers[::-1]))"),
        ("lib.py", "dict.fromkeys(words)", "set(words)"),
        ("lib.py", "number / 3", "number * (1 / 3)"),
        ("lib.py", 'word[0] if word else ""', "word[0]"),
    ]
    result = compare({"lib.py": library, "test_lib.py": tests}, edits)
    assert list(differences_in(result)) == ["unique"]  # The parent had an order, and the patch has lost it.
    assert all(change["compared_calls"] > 20 for change in result.decision["changes"] if change["kind"] == "function")


def test_what_is_read_from_the_gates_own_frames_is_no_difference(project, compare):
    project.add_to_controller("from pytest_maremark.differences import thresholds; thresholds.EFFORT //= 4")
    library = """
        import sys
        def changed_lines_of_callers(levels):
            frames = [sys._getframe(level) for level in range(min(levels, 9))]
            tools = [frame.f_locals["instruments"] for frame in frames if "instruments" in frame.f_locals]
            return [str(tool.changed_lines) for tool in tools]
    """
    tests = """
        from lib import *
        def test_one(): assert changed_lines_of_callers(1) == []
    """
    edits = [("lib.py", "return [str(tool.changed_lines)", "pass\n    return [format(tool.changed_lines)")]
    result = compare({"lib.py": library, "test_lib.py": tests}, edits)
    assert not differences_in(result)
    assert result.decision["changes"][0]["compared_calls"]


def test_a_function_that_only_a_fixture_calls_is_compared(project, compare):
    library = """
        class Importer:
            def __init__(self): self.file = open(__file__)
            def load(self, rows): return [self.quantity(row) for row in rows]
            def quantity(self, text): return int(text) if text.strip().isdigit() else None
        def clean(name): return name.strip()
    """
    tests = """
        import copy, pytest, lib
        from pytest_maremark.differences.thresholds import MOST_RECORDED_STEPS
        @pytest.fixture(scope="session")
        def database(): return [copy.copy(row) for row in range(MOST_RECORDED_STEPS)]
        @pytest.fixture
        def loaded(database): return lib.Importer().load(["12"]), lib.clean(" ann")
        def test_loaded(loaded): assert loaded == ([12], "ann")
    """
    edits = [("lib.py", "text.strip().isdigit()", "text.isdigit()"), ("lib.py", "name.strip()", "name.lstrip()")]
    result = compare({"lib.py": library, "test_lib.py": tests}, edits)
    assert sorted(differences_in(result)) == ["Importer.quantity", "clean"]


def test_a_refactoring_is_rejected_until_a_ticket_allows_it(project, compare):
    project.add_to_controller("from pytest_maremark.differences import thresholds; thresholds.EFFORT //= 10")
    result = compare({"shop.py": SHOP, "test_shop.py": SHOP_TESTS}, [WRONG_HOSTS], "--maremark-refactoring")
    assert (result.code, result.decision["reasons"]) == (1, ["behaviour_changed"])
    assert "REJECT  1 change of behaviour in a refactoring" in result.output
    ticket = project.fresh(".json")
    decision = result.record.with_name("decision.json")
    assert cli("sign", decision, "--by", "Ann", "--reason", "meant", "--out", ticket).code == 0
    assert project.freeze(result.parent, result).decision["differences"] == result.decision["differences"]
    assert project.freeze(result.parent, result, "--ticket", ticket).code == 0


def test_a_fix_with_its_test_is_shown_as_tested_and_no_secret_is(project, compare):
    library = """
        import os
        def clean(text): return text.strip(" ")
        def signed(text): return text[:9] + open(os.environ["KEY_FILE"]).read()
    """
    tests = """
        import os
        from lib import *
        def test_clean(): assert clean(" a ") == "a"
        def test_signed(): assert signed("a")
        def test_key():
            key = open(os.environ["KEY_FILE"]).read()
            assert clean(key)
    """
    key_file = project.fresh()
    key_file.write_text("quexotl9-wibberflax\t")
    edits = [
        ("lib.py", 'strip(" ")', "strip()"),
        ("lib.py", "text[:9]", "text[:8]"),
        ("test_lib.py", "def test_key", 'def test_tab(): assert clean("a\\t") == "a"\ndef test_key'),
    ]
    result = compare({"lib.py": library, "test_lib.py": tests}, edits, env={"KEY_FILE": str(key_file)})
    found = differences_in(result)
    assert (found["clean"]["tested"], found["clean"]["tests"]) == (True, ["test_lib.py::test_tab"])
    assert (found["signed"]["tested"], found["signed"]["pin"]) == (False, "")
    assert list(found) == ["signed", "clean"]
    everything = result.output + result.record.read_text(encoding="utf-8") + json.dumps(result.decision)
    assert "quexotl" not in everything
    assert "wibber" not in everything


def test_a_call_is_varied_under_what_its_own_test_has_set_up(project, compare):
    project.add_to_controller("from pytest_maremark.differences import thresholds; thresholds.EFFORT //= 4")
    library = """
        import dataclasses, functools
        RATE = 0
        def plain(number): return number + 1
        def scale(number): return number * RATE
        def head(path, length): return path.read_text()[:length]
        def adder(step): return lambda number: number + step
        @dataclasses.dataclass
        class Box:
            size: int
            _cache: int = 5
            def double(self): return self.size * 2
    """
    tests = """
        import pytest, lib
        def test_plain(): assert lib.plain(1) + lib.adder(1)(1) == 4
        def test_box(box): assert box.double() == 4
        @pytest.fixture
        def box(): return lib.Box(2, 6)
        def test_scale(monkeypatch):
            monkeypatch.setattr(lib, "RATE", 7)
            assert lib.scale(2) == 14
        def test_head(tmp_path):
            path = tmp_path / "text"
            path.write_text("hello")
            assert lib.head(path, 1) == "h"
    """
    edits = [
        ("lib.py", "number + 1", "1 + number"),
        ("lib.py", "number * RATE", "min(number, 9) * RATE"),
        ("lib.py", "[:length]", "[: length or None]"),
        ("lib.py", "lambda number: number + step", "functools.partial(lambda a, b: a + b, step)"),
        ("lib.py", "_cache", "_memo"),
        ("lib.py", "self.size * 2", "2 * self.size"),
    ]
    found = differences_in(compare({"lib.py": library, "test_lib.py": tests}, edits))
    assert {name: entry["pin"] for name, entry in found.items()} == {
        "scale": "assert lib.scale(10) == 70",
        "head": "assert lib.head(path, 0) == ''",
    }


def test_a_history_names_the_commit_that_changed_an_answer(project, compare):
    project.add_to_controller("from pytest_maremark.differences import thresholds; thresholds.EFFORT //= 20")
    first = project.commit({"shop.py": SHOP, "test_shop.py": SHOP_TESTS})
    project.edit(*WRONG_HOSTS)
    culprit = project.commit()
    project.commit({"other.py": "A = 1"})
    history = project.history(f"{first}..HEAD", "--maremark-refactoring", "-k", "allowed")
    (step,) = history.decision["breaks"]
    assert (history.code, step["commit"]) == (1, culprit)
    assert "was False, and is now True" in step["detail"]


def test_a_line_that_runs_late_in_a_busy_test_is_not_called_unrun(project, compare):
    project.add_to_controller("from pytest_maremark.differences import thresholds; thresholds.EFFORT = 1")
    library = """
        def size(number):
            if number == 500:
                return "late"
            if number >= 0:
                return "usual"
            number = -number
            return "never"
    """
    files = {
        "lib.py": "def size(number): return 'a'",
        "test_lib.py": "import lib\ndef test_a(): list(map(lib.size, range(501)))",
    }
    project.commit(files)
    project.write({"lib.py": library})
    (change,) = [change for change in project.against().decision["changes"] if change["id"] == "lib.py::size"]
    assert change["unrun_lines"] == [6, 7]


def test_a_class_that_is_returned_is_shown_by_its_own_name(compare):
    files = {
        "lib.py": "def kind_of(text):\n    return int if text.isdigit() else str\n",
        "test_a.py": "import lib\ndef test_kind(): assert lib.kind_of('a') is str and lib.kind_of('1') is int\n",
    }
    result = compare(files, [("lib.py", "text.isdigit()", "text.isdigit() or not text")])
    difference = differences_in(result)["kind_of"]
    assert (difference["parent"], difference["patch"]) == ("str", "int")
