"""The search for inputs on which the patch grows faster, and the sandbox that it runs in."""

import collections
import dataclasses
import itertools
import os
import re
from pathlib import Path

import pytest

from pytest_maremark.costs.enlarging.patterns import pumps_for
from pytest_maremark.costs.enlarging.proposals import Proposer
from pytest_maremark.costs.enlarging.recipes import Recipe, enlarged, expression_of
from pytest_maremark.costs.enlarging.slots import label_of, slots_in
from pytest_maremark.costs.metrics.growth import Growth
from pytest_maremark.effects import sandbox
from pytest_maremark.record.events import Weighing
from tests.costs.conftest import cost_of, costs_in
from tests.projects import cli

needs_a_sandbox = pytest.mark.skipif(bool(sandbox.why_there_is_none()), reason=sandbox.why_there_is_none())


@needs_a_sandbox
def test_larger_inputs_show_new_growth_and_not_the_old(project, weigh):
    library = """
        import threading
        def dedupe(xs): spend(len(xs))
        def parse(text): spend(len(text))
        def always(items): spend(len(items) ** 2 / 100)
        def constant_factor(items): spend(1000 + len(items))
        def total(items): return sum(items)
        class Cart:
            def __init__(self): self.lock, self.rows = threading.Lock(), [{"id": 1}]
            def price(self): spend(len(self.rows))
    """
    tests = """
        import lib
        def test_dedupe(): lib.dedupe([1, 2])
        def test_parse(): lib.parse("a [b]")
        def test_always(): lib.always([1]); lib.constant_factor([1])
        def test_total(): lib.total([1, 2])
        def test_price(): lib.Cart().price()
    """
    edits = [
        ("lib.py", "dedupe(xs): spend(len(xs))", "dedupe(items): spend(len(set(items)) ** 2 / 100)"),
        ("lib.py", "spend(len(text))", "spend(len(text) + text.count('[') ** 2 / 100)"),
        ("lib.py", "** 2 / 100)\ndef constant", "** 2 / 99)\ndef constant"),
        ("lib.py", "1000 + len(items)", "1000 + 9 * len(items)"),
        ("lib.py", "return sum(items)", "return items[0] + total(items[1:]) if items else 0"),
        ("lib.py", "spend(len(self.rows))", "spend(len(self.rows) ** 3 / 10**5)"),
    ]
    result = weigh(["growth"], {"lib.py": library, "test_a.py": tests}, edits)
    blocking = [(name, "growth", "blocks") for name in ("Cart.price", "constant_factor", "dedupe", "parse")]
    assert (result.code, costs_in(result)) == (1, [*blocking, ("total", "growth", "listed")])
    assert [cost_of(result, name)["detail"] for name, *_ in blocking] == [
        "linear -> cubic",
        "linear on both",
        *["linear -> quadratic"] * 2,
    ]
    assert "raises RecursionError" in cost_of(result, "total")["evidence"][0]
    assert cli("report", result.record, project.outputs / "page.html", "--parent", result.parent.record).code == 0
    assert (project.outputs / "page.html").read_text(encoding="utf-8").count("<figcaption>Time as the input grows") == 4
    project.write({"test_b.py": "\n".join(cost_of(result, name)["benchmark"] for name in ("dedupe", "parse"))})
    assert "2 passed" in project.pytest("test_b.py").output
    assert not project.leftovers()


@needs_a_sandbox
def test_a_number_a_graph_an_attribute_and_a_composed_pattern_are_each_enlarged(weigh):
    library = """
        import functools, re
        def through(function): return functools.wraps(function)(lambda *arguments: function(*arguments))
        def build(size): spend(size)
        def parts_in(graph): return len({frozenset([node, *graph[node]]) for node in graph}) if is_whole(graph) else 0
        def is_whole(graph): return all(node in graph[other] for node in graph for other in graph[node])
        @through
        def components(graph): spend(parts_in(graph)); return [1]
        class Table(dict):
            def __init__(self): self.inner = type("Inner", (), {})(); self.inner._rows = [1]
            def show(self): spend(len(self.inner._rows))
        class Twice:
            def __init__(self): self.names = ["a"]; self._index = {"a": 0}
            def listed(self): spend(10 * len(self.names)); return list(self.names)
        START, END = "<q", "-r"
        PATTERN = re.compile(START + END + "z>")
        def check(text): spend(len(text) + len(PATTERN.pattern) + hardness(text))
        def hardness(text): return text.count("z") ** 2 / 100 * ("+" in PATTERN.pattern and START + END in text)
    """
    tests = """
        import lib
        def test_build(): lib.build(3)
        def test_components(): list(lib.components({"a": {"b": 1}, "b": {"a": 1}}))
        def test_show(): lib.Table().show()
        def test_listed(): lib.Twice().listed()
        def test_check(): lib.check("a b")
    """
    edits = [
        ("lib.py", "spend(size)", "spend(size * size / 100)"),
        ("lib.py", "spend(parts_in(graph)); return [1]", "spend(parts_in(graph) ** 2 / 10); yield 1"),
        ("lib.py", "spend(len(self.inner._rows))", "spend(len(self.inner._rows) ** 2 / 100)"),
        # An object whose private copy alone is enlarged is broken, and the trees do different jobs on it.
        ("lib.py", "len(self.names)); return list(self.names)", "len(self._index)); return list(self._index)"),
        ("lib.py", '"z>"', '"(z+)+>"'),
    ]
    result = weigh(["growth"], {"lib.py": library, "test_a.py": tests}, edits)
    assert costs_in(result) == [(name, "growth", "blocks") for name in ("PATTERN", "Table.show", "build", "components")]
    assert "bench(build, " in cost_of(result, "build")["benchmark"]


@needs_a_sandbox
def test_a_loop_for_a_recursion_a_power_and_a_range_are_no_growth_and_a_costly_body_hides_none(weigh):
    library = """
        def factorial(n): spend(n); return n * factorial(n - 1) if n else 1
        def delay(attempt): spend(1)
        def allows(ports): spend(2)
        def dedupe(items): spend(len(items))
    """
    tests = "import lib\ndef test_all(): lib.factorial(3), lib.delay(2), lib.allows(range(5, 9)), lib.dedupe([1, 2])"
    edits = [
        ("lib.py", "spend(n); return n * factorial(n - 1) if n else 1", "spend(n * n / 2)"),
        ("lib.py", "spend(1)", "spend(1 + attempt**2 / 1000)"),
        ("lib.py", "spend(2)", "spend(len(ports))"),
        ("lib.py", "spend(len(items))", "spend(5 * len(items) ** 2)"),
    ]
    result = weigh(["growth"], {"lib.py": library, "test_a.py": tests}, edits)
    assert costs_in(result) == [("dedupe", "growth", "blocks")]


EFFECTS = """
    import contextlib, ctypes, os, signal, socket, sqlite3, subprocess
    def f(items, world):
        spend(len(items))
        if len(items) > 50:  # which no test has
            for effect in EFFECTS:
                with contextlib.suppress(Exception): effect(world, str(world.folder))
    os.register_at_fork(after_in_child=lambda: HOOKED and open(HOOKED + "/new", "w"))
    HOOKED = ""
    def commit(database): database.execute("insert into t values (1)"); database.commit()
    EFFECTS = [
        lambda world, folder: open(folder + "/new", "w"),
        lambda world, folder: os.remove(folder + "/old"),
        lambda world, folder: os.rename(folder + "/old", folder + "/new"),
        lambda world, folder: os.truncate(folder + "/old", 0),
        lambda world, folder: os.chmod(folder + "/old", 0),
        lambda world, folder: os.mkdir(folder + "/new"),
        lambda world, folder: os.write(world.appending, b"x"),
        lambda world, folder: os.ftruncate(world.mapped_file, 0),
        lambda world, folder: commit(world.database),
        lambda world, folder: commit(sqlite3.connect(folder + "/db")),
        lambda world, folder: world.connection.sendall(b"x"),
        lambda world, folder: socket.create_connection(world.address).sendall(b"x"),
        lambda world, folder: subprocess.run(["touch", folder + "/new"]),
        lambda world, folder: os.fork() or os.mkdir(folder + "/new"),
        lambda world, folder: ctypes.CDLL(None).system(f"touch {folder}/new".encode()),
        lambda world, folder: ctypes.CDLL(None).unlink(f"{folder}/old".encode()),
        lambda world, folder: os.kill(world.pid, signal.SIGKILL),
        lambda world, folder: world.is_mapped and world.mapped.write(b"x"),
    ]
"""
WORLD = """
    import mmap, os, socket, sqlite3, pytest, lib
    class World:
        __slots__ = ()
        folder, address, pid = {folder!r}, {address!r}, {pid}
        appending, mapped_file = os.open(folder + "/old", os.O_WRONLY), os.open(folder + "/mapped", os.O_RDWR)
        mapped, database = mmap.mmap(mapped_file, 0), sqlite3.connect(folder + "/db")
        connection, is_mapped = socket.create_connection(address), False
    class MappedWorld(World):
        __slots__, is_mapped = (), True
    def test_f(): lib.HOOKED = World.folder; lib.f([1, 2], World())
    def test_mapped(): lib.mapped([1, 2], MappedWorld())
"""


@needs_a_sandbox
def test_the_search_leaves_no_trace_of_code_that_writes_deletes_connects_and_spawns(project, weigh):
    import contextlib
    import socket
    import sqlite3
    import subprocess

    (folder := Path(os.environ["TMPDIR"], "world")).mkdir()
    for name in ("old", "mapped"):
        (folder / name).write_text("as it was")
    with contextlib.closing(sqlite3.connect(folder / "db")) as database:
        database.execute("create table t (a)")

    def state():
        return {path.name: (path.read_bytes(), path.stat().st_mode) for path in folder.iterdir()}

    before = state()
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander,
    ):
        tests = WORLD.format(folder=str(folder), address=server.getsockname(), pid=bystander.pid)
        library = EFFECTS + "    def mapped(items, world): f(items, world)\n"
        edits = [
            ("lib.py", "spend(len(items))", "spend(len(items) ** 2 / 100)"),
            ("lib.py", ": f(items", ": return f(items"),
        ]
        result = weigh(["growth"], {"lib.py": library, "test_a.py": tests}, edits)
        assert bystander.poll() is None
        server.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                with server.accept()[0] as connection:
                    assert connection.recv(9) == b""
    assert costs_in(result) == [("f", "growth", "blocks")]  # so the effects were tried
    assert state() == before


@needs_a_sandbox
def test_freeing_an_enlarged_input_is_not_charged_to_the_call_that_drops_it(weigh):
    library = """
        class Row:
            def __init__(self): self.number = 1
            def __del__(self): spend(10)
        def finish(rows): spend(10)
        def total(rows): spend(10)
    """
    tests = "import lib\ndef test_finish(): lib.finish([lib.Row()])\ndef test_total(): lib.total([lib.Row()])"
    edits = [
        ("lib.py", "finish(rows): spend(10)", "finish(rows): spend(10); rows.clear()"),
        ("lib.py", "total(rows): spend(10)", "total(rows): spend(10 * len(rows))"),
    ]
    result = weigh(["growth"], {"lib.py": library, "test_a.py": tests}, edits)
    assert costs_in(result) == [("total", "growth", "blocks")]


def test_a_call_is_enlarged_after_its_test_has_removed_its_working_folder(weigh):
    tests = """
        import contextlib, tempfile, lib
        def test_f():
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder): lib.f([1], "name")
    """
    files = {"lib.py": "def f(items, name): spend(len(items))", "test_a.py": tests}
    result = weigh(["growth"], files, [("lib.py", "len(items)", "len(items) ** 2")])
    assert costs_in(result) == [("f", "growth", "blocks")]


def test_a_smaller_steady_slowdown_that_only_a_larger_input_shows_is_listed(weigh):
    files = {"lib.py": "def f(items): spend(len(items))", "test_a.py": "import lib\ndef test_f(): lib.f([1])"}
    result = weigh(["growth", "time"], files, [("lib.py", "len(items)", "3 * len(items)")])
    assert (result.code, costs_in(result)) == (0, [("f", "time", "listed")])
    assert cost_of(result, "f")["evidence"][0].startswith("input of f: items with")


@pytest.mark.parametrize(
    ("fault", "note"),
    [
        ("sandbox.why_there_is_none = lambda: 'it is absent'", "since it is absent"),
        pytest.param("sandbox.confine = None", "since no sandboxed fork", marks=needs_a_sandbox),
    ],
)
def test_without_a_sandbox_nothing_is_searched_and_the_verdict_says_so(project, weigh, fault, note):
    project.add_to_setup(f"from pytest_maremark.effects import sandbox\n{fault}\n")
    files = {"lib.py": "def f(items): spend(len(items))", "test_a.py": "import lib\ndef test_f(): lib.f([1])"}
    result = weigh(["growth"], files, [("lib.py", "len(items)", "len(items) ** 2")])
    assert (result.code, note in result.output) == (0, True)


@pytest.mark.parametrize(
    ("parent", "patch", "rates"),
    [
        (lambda n: n, lambda n: n * n / 100, "linear -> quadratic"),
        (lambda n: 5, lambda n: 9 * n, "constant -> linear"),
        (lambda n: n, lambda n: 2 ** (n / 200), "linear -> exponential"),
        (lambda n: n, lambda n: 50 * n, "linear on both"),
        (lambda n: 2000 + n, lambda n: 2000 + 50 * n, "linear on both"),
        (lambda n: n * n / 100, lambda n: n * n, "quadratic on both"),
        (lambda n: 10 * n, lambda n: 25 * n, None),
        (lambda n: n / 10, lambda n: n * n / 10**4, None),
    ],
)
def test_the_largest_input_must_be_past_both_limits(parent, patch, rates):
    curve = [(size, parent(size), patch(size)) for size in (1000, 2000, 4000, 8000)]
    samples = {"parent": [curve[-1][1]] * 6, "patch": [curve[-1][2]] * 6}
    finding = Growth().judge(Weighing(check="t", metric="growth", curve=curve, **samples, **Growth.limits._asdict()))
    assert (finding and finding.detail) == rates


@dataclasses.dataclass(slots=True, frozen=True)
class Row:
    id: int
    tags: list


def test_each_kind_of_collection_is_enlarged_in_its_own_kind():
    import numpy as np

    arguments = {
        "rows": [Row(1, ["a"])],
        "pair": collections.namedtuple("Pair", "names count")({"a"}, 2),
        "table": collections.OrderedDict(a=1),
        "array": np.ones((1, 3)),
        "self": Row(2, collections.deque([1])),
    }
    slots = {label_of(slot.path): slot.path for slot in slots_in(arguments)}
    assert {"rows", "rows[0].tags", "pair[0]", "table", "array", "self.tags"} <= slots.keys()
    recipe = Recipe(tuple((slots[name], "distinct") for name in ("rows", "pair[0]", "table", "array", "self.tags")))
    (large,) = enlarged(arguments, recipe, 50)
    assert len({row.id for row in large["rows"]}) == len(large["pair"].names) == len(set(large["self"].tags)) == 50
    assert (type(large["table"]), len(large["table"]), large["array"].shape) == (collections.OrderedDict, 50, (50, 3))


@pytest.mark.parametrize("text", ["", "key = [1, 2]\n[table]\n", b"GET /\xff%d", "'\"\\ é"])
def test_the_expression_for_a_text_makes_that_text(text):
    slots = slots_in({"text": text})
    proposer = Proposer(slots, [r"^(a|\w+[^x]*)+$"], [], 0, has_an_object=False)
    for recipe in itertools.islice(proposer.recipes(), 400):
        for own in filter(None, (recipe, proposer.variant_of(recipe))):
            expression = expression_of(own.parts[0][1], 3, is_bytes=isinstance(text, bytes), most=999)
            assert not expression or eval(expression) == enlarged({"text": text}, own, 3)[0]["text"]


def test_a_pattern_is_pumped_at_each_repeat_by_way_of_what_comes_before():
    pumps = pumps_for(r"<(?:a|b)\s+x=(\d+,?)*>")
    assert {("<a", " "), ("<a x=", "0"), ("", "<a")} <= set(pumps)
    assert all(re.match(r"<|$", before) for before, _ in pumps)
    assert pumps_for("no pattern (+") == []
