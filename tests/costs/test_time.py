"""The time of the project's code under ordinary tests, and of its imports."""

import json
import os
import shlex
from pathlib import Path

from tests.costs.conftest import FAKE_CLOCK, cost_of, costs_in, only
from tests.projects import FEWEST_REPEATS, cli

SLOWED = """
    import asyncio, functools
    ROUNDS = 1000
    def large(): spend(900000)
    def small(): spend(1010)
    def handle(): spend(100); return parse()
    def parse(): spend(1020)
    def rows():
        for _ in range(3):
            spend(1030)
            yield
    async def fetch(): await asyncio.sleep(0); spend(1040)
    @functools.lru_cache
    def table(): spend(5000)
    def hashed(): spend(ROUNDS)
    class Table(dict): pass
"""
TESTS = """
    import asyncio, unittest, pytest, lib
    @pytest.fixture
    def slow(): lib.large()
    def test_total(slow):
        spend(500000)
        lib.large()
        lib.small()
    @pytest.mark.parametrize("case", range(3))
    def test_handle(case): lib.handle()
    def test_rows():
        for _ in lib.rows(): spend(90000)
    def test_fetch(): asyncio.run(lib.fetch())
    def test_table(): lib.table()
    def test_new_method(): lib.Table()["a"] = 1
    class TestOld(unittest.TestCase):
        def setUp(self): lib.large()
        def test_hashed(self): lib.hashed()
"""


def test_nothing_around_a_call_hides_that_it_is_slower(project, weigh):
    edits = [("lib.py", f"spend({time})", f"spend({time} * 5)") for time in range(1010, 1050, 10)]
    edits += [("lib.py", "@functools.lru_cache\n", ""), ("lib.py", "ROUNDS = 1000", "ROUNDS = 9000")]
    edits += [("lib.py", "spend(100); return", "spend(50 + 50); return")]
    edits += [("lib.py", "(dict): pass", "(dict):\n    def __setitem__(self, *_): spend(9000)")]
    result = weigh(["time"], {"lib.py": SLOWED, "test_a.py": TESTS}, edits, f"--junitxml={project.outputs}/junit.xml")
    names = ["ROUNDS", "Table.__setitem__", "fetch", "parse", "rows", "small", "table"]
    assert (result.code, costs_in(result)) == (1, [(name, "time", "blocks") for name in names])
    assert "REJECT  7 costs rose; 9 tests pass" in result.output
    assert "1.01 -> 5.05 ms in test_total  5.00x slower  [5.00, 5.00]" in result.output
    assert "7 of 7 changed functions were weighed" in result.output
    assert len(cost_of(result, "parse")["also_in"]) >= 1
    assert cost_of(result, "table")["evidence"] == ["the cache of table was removed"]
    assert cost_of(result, "small")["benchmark"].endswith(
        "slow, bench):\n    spend(500000)\n    lib.large()\n    bench(lib.small)"
    )
    assert (project.outputs / "junit.xml").read_text().count("<failure") == 7
    assert project.freeze(result.parent, result).decision["costs"] == result.decision["costs"]
    for name in ("page.html", "summary.md"):
        assert cli("report", result.record, project.outputs / name, "--parent", result.parent.record).code == 0
        assert "the cache of table was removed" in (project.outputs / name).read_text(encoding="utf-8")
    assert not project.leftovers()


HARMLESS = """
    class Index:
        def __init__(self): spend(50000); self.is_built = True
        def get(self): spend(100)
    def work(n): spend(n)
    def outer(): spend(10000); inner()
    def inner(): spend(110)
    def a_little(): spend(10010)
    def tiny(): spend(2)
    def better(): spend(10020)
    def untested(): return 1
    def ordered(items): spend(10 if items == sorted(items) else 10030); items.sort()
"""
HARMLESS_TESTS = """
    import random, pytest, lib
    AT_IMPORT = random.randint(1, 10**5)
    @pytest.fixture
    def index(): return lib.Index()
    def test_from_a_fixture(index): index.get()
    def test_made_here():
        index = lib.Index()
        index.get()
    def test_grows(): lib.work(100)
    def test_random(): lib.work(random.randint(1, 10**5)); lib.work(AT_IMPORT)
    def test_outer(): lib.outer()
    def test_a_little(): lib.a_little()
    def test_tiny(): lib.tiny()
    def test_better(): lib.better()
    @pytest.mark.parametrize("items", [[2, 1]])
    def test_ordered(items): lib.ordered(items)
"""


def test_like_is_compared_with_like_and_work_that_moved_is_no_slowdown(weigh):
    edits = [
        ("lib.py", "spend(50000); self.is_built = True", "self.is_built = False"),
        ("lib.py", "spend(100)\n", "spend(100 if self.is_built else 50100)\n"),
        ("lib.py", "spend(n)", "spend(n + 0)"),
        ("test_a.py", "work(100)", "work(90_000)"),
        ("lib.py", "spend(10000); inner()", "inner()"),
        ("lib.py", "spend(110)", "spend(10110)"),
        ("lib.py", "spend(10010)", "spend(15000)"),
        ("lib.py", "spend(2)", "spend(8)"),
        ("lib.py", "spend(10020)", "spend(1000)"),
        ("lib.py", "return 1", "return 2"),
        ("lib.py", "items.sort()", "sorted(items)"),
    ]
    result = weigh(["time"], {"lib.py": HARMLESS, "test_a.py": HARMLESS_TESTS}, edits)
    dearer = [cost for cost in costs_in(result) if cost[2] != "cheaper"]
    assert (result.code, dearer) == (0, [("a_little", "time", "listed")])
    assert ("better", "time", "cheaper") in costs_in(result)
    assert "9 of 10 changed functions were weighed\n  Changed, but run by no check: lib.py::untested" in result.output


def test_a_function_in_place_of_a_lambda_is_slower_only_if_the_test_takes_longer(weigh):
    library = """
        def start(): spend(10)
        def escape(): spend(20)
        def renderer(): return lambda: (spend(3000), escape())
        def parser(): return lambda: (spend(3000), escape())
    """
    tests = """
        import pytest, lib
        render, parse = lib.renderer(), lib.parser()
        @pytest.fixture
        def application(): lib.start()
        def test_render(application): render()
        def test_parse(application): parse()
    """
    function = "def {}():\n    def call(): return spend({}), escape()\n    return call"
    edits = [
        ("lib.py", "spend(10)", "spend(9000)"),
        ("lib.py", "def renderer(): return lambda: (spend(3000), escape())", function.format("renderer", 3000)),
        ("lib.py", "def parser(): return lambda: (spend(3000), escape())", function.format("parser", 30000)),
    ]
    result = weigh(["time"], {"lib.py": library, "test_a.py": tests}, edits)
    assert costs_in(result) == [("parser", "time", "blocks")]


def test_the_test_of_a_mended_endless_loop_is_soon_given_up_on_the_parent(project, weigh):
    project.add_to_controller("""
        from pytest_maremark.costs import thresholds
        from pytest_maremark.runner.workers import watchdog
        thresholds.LEAST_PATIENCE_SECONDS = 10**6  # Only the patience for a new test can end the run.
        watchdog._MIN_LIMIT_FOR_A_TEST_S = 3
    """)
    library = """
        import threading
        def steps(size): return threading.Event().wait() if size == 0 else 2
    """
    new_tests = "def test_zero(): lib.steps(0)\ndef test_one(): assert lib.steps(1) == 1"
    edits = [
        ("lib.py", "threading.Event().wait() if size == 0 else 2", "size"),
        ("test_a.py", "def test_nothing(): pass", new_tests),
    ]
    result = weigh(["time"], {"lib.py": library, "test_a.py": "import lib\ndef test_nothing(): pass"}, edits)
    assert result.code == 0
    assert result.reasons() == {"test_nothing": "test_removed", "test_zero": "passed", "test_one": "fails_on_parent"}


def test_a_long_fixture_is_repeated_only_for_a_rise_that_may_block(weigh):
    library = "def quick(): spend(2000)\ndef slightly(): spend(2001)\ndef grossly(): spend(2002)"
    tests = """
        import pytest, lib
        @pytest.fixture
        def long(): spend(300_000)
        def test_quick(): lib.quick()
        def test_slightly(long): lib.slightly()
        def test_grossly(long): lib.grossly()
    """
    edits = [("lib.py", "2000", "2700"), ("lib.py", "2001", "2700"), ("lib.py", "2002", "9000")]
    result = weigh(["time"], {"lib.py": library, "test_a.py": tests}, edits)
    assert costs_in(result) == [("grossly", "time", "blocks"), ("quick", "time", "listed")]


def test_a_first_run_counts_where_later_ones_cannot_and_the_sides_never_hold_a_fixture_at_once(weigh):
    temporary = Path(os.environ["TMPDIR"])
    library = """
        NAMES, MEMO = set(), {}
        def register(name):
            assert name not in NAMES
            NAMES.add(name); spend(10010)
        def compiled():
            if not MEMO: MEMO[0] = spend(10020)
    """
    tests = f"""
        import os, pytest, lib
        @pytest.fixture(scope="session", autouse=True)
        def lock():
            try: os.mkdir({str(temporary / "lock")!r})
            except OSError: os.mkdir({str(temporary / "clash")!r})
            yield
            os.rmdir({str(temporary / "lock")!r})
        def test_register(): lib.register("a")
        def test_compiled(): lib.compiled()
    """
    result = weigh(["time"], {"lib.py": library, "test_a.py": tests}, [("lib.py", "spend(100", "spend(9000")])
    assert costs_in(result) == [("compiled", "time", "blocks"), ("register", "time", "blocks")]
    assert not {"lock", "clash"} & {path.name for path in temporary.iterdir()}


def test_a_ticket_holds_for_the_same_change_alone_and_the_command_reproduces_it(project, weigh):
    files = {"lib.py": "def f(): spend(1000)", "test_a.py": "import lib\ndef test_f(): lib.f()", "other.py": "A = 1"}
    project.costs = "auto"
    result = weigh(["time"], files, [("lib.py", "100", "900")])
    ticket, command = project.fresh(".yaml"), shlex.split(cost_of(result, "f")["reproduce"])
    assert cli("sign", result.record.with_name("decision.json"), "--reason=meant", "--by=me", "-o", ticket).code == 0
    project.git("stash", "-q")
    project.commit({"other.py": "A = 2"})
    project.git("stash", "pop", "-q")
    assert command[1].startswith("--maremark-against=")
    rebased = project.against(*command[2:], f"--maremark-ticket={ticket}")
    assert (rebased.code, costs_in(rebased)) == (0, [("f", "time", "blocks")])
    lines = [{**line, "code": "another"} if line["type"] == "weighing" else line for line in rebased.lines()]
    (other := project.fresh(".jsonl")).write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    assert project.freeze(rebased.parent, other, "--ticket", ticket).code == 1


def test_a_new_flake_is_rejected_and_a_test_that_only_cannot_run_twice_is_not(project, weigh):
    library = "NAMES = set()\ndef register(): NAMES.add(1)\ndef answer(): return True"
    tests = "import lib\ndef test_once(): lib.register()\ndef test_flake(): assert lib.answer()"
    edits = [
        ("lib.py", "NAMES.add(1)", "assert not NAMES; NAMES.add(1)"),
        ("lib.py", "return True", "return 'maremark-run' not in __file__"),  # it passes in the user's run
    ]
    result = weigh(["time"], {"lib.py": library, "test_a.py": tests}, edits, FEWEST_REPEATS)
    assert (result.code, result.reasons()) == (1, {"test_once": "passed", "test_flake": "regression"})
    assert "it passed in your run, and failed when it was run again to be weighed" in result.output


def test_what_was_not_weighed_is_named_and_strict_blocks_on_it(project, weigh):
    library = "def new(): return 1\ndef old(): return 2"
    tests = "import lib\ndone = []\ndef test_first(): done.append(1)\ndef test_new(): assert done and lib.new()\n"
    edits = [("lib.py", "return 1", "return 3"), ("lib.py", "return 2", "return 4"), ("test_b.py", "== 2", "== 4")]
    files = {"lib.py": library, "test_a.py": tests, "test_b.py": "import lib\ndef test_old(): assert lib.old() == 2"}
    result = weigh(["time"], files, edits)
    assert (result.code, "since no version of its tests passes alone on both trees: lib.py::old" in result.output) == (
        0,
        True,
    )
    strict = project.freeze(result.parent, result, "--strict")
    assert (strict.code, "lib.py::new, lib.py::old were not weighed" in strict.output) == (12, True)


def test_an_import_names_its_line_and_the_new_modules(weigh):
    files = {
        "shop/__init__.py": "from . import export",
        "shop/export.py": "import os\n",
        "shop/heavy.py": "import time\ntime.sleep(0.25)",
        "test_a.py": "import shop\ndef test_a(): pass",
    }
    result = weigh(["import"], files, [("shop/export.py", "import os\n", "import os\nfrom . import heavy\n")])
    (cost,) = result.decision["costs"]
    assert (result.code, cost["id"], cost["evidence"]) == (1, "shop", ["shop/export.py:2 now imports shop.heavy"])
    assert " test_a.py::test_a " in cost["reproduce"]


def test_the_import_of_an_applications_inner_module_is_only_listed(weigh):
    files = {
        "shop/__init__.py": "",
        "shop/stores/__init__.py": "",
        "shop/stores/users.py": "import os\n",
        "shop/web.py": "import time\ntime.sleep(0.1)",
        "test_a.py": "import shop.web, shop.stores.users\ndef test_a(): pass",
    }
    result = weigh(["import"], files, [("shop/stores/users.py", "import os\n", "import os\nimport shop.web\n")])
    assert [(cost["id"], cost["blocks"]) for cost in result.decision["costs"]] == [("shop.stores.users", False)]


def test_a_patch_that_changes_no_code_pays_nothing(weigh):
    files = {"lib.py": "def f(): return 1\n", "test_a.py": "import lib\ndef test_f(): lib.f()", "README.md": "A"}
    result = weigh(["time"], files, [("README.md", "A", "B"), ("lib.py", "1\n", "1  # one\n")])
    assert (result.code, "weighing" in result.output) == (0, False)


def test_shards_join_their_findings_and_a_history_finds_the_commit(project, weigh):
    tests = {f"test_{name}.py": "import lib\ndef test_f(): lib.f()" for name in "ab"}
    first = project.commit({"conftest.py": FAKE_CLOCK, "lib.py": "def f(): spend(1000)", **tests})
    slower = project.commit({"lib.py": "def f(): spend(9000)"}, "Spend more")
    project.commit({"lib.py": "def f(): spend(9000 + 0)"})
    shards = [project.against(only("time"), f"--maremark-shard={number}/2", ref=first) for number in (1, 2)]
    joined = [project.fresh(".jsonl") for _ in range(2)]
    for file, side in zip(joined, ("parent", "patch"), strict=True):
        file.write_text("".join(shard.record.with_name(f"{side}.jsonl").read_text() for shard in shards))
    (cost,) = project.freeze(*joined).decision["costs"]
    assert {cost["id"], *cost["also_in"]} == {"test_a.py::test_f", "test_b.py::test_f"}
    history = project.history(f"{first}..HEAD", only("time"), "test_a.py")
    assert (history.code, [(one["metric"], one["commit"]) for one in history.decision["costs"]]) == (
        1,
        [("time", slower)],
    )
    assert "rose at " + slower[:8] + " Spend more" in history.output


def test_a_doctest_that_gains_examples_is_not_compared_with_its_old_self(weigh):
    library = '''
        def in_a_document(): spend(1000 * 1)
        def in_a_docstring():
            """
            >>> in_a_docstring()
            """
            spend(1000 * 1)
        def slowed():
            """
            >>> slowed()
            """
            spend(2000)
    '''
    files = {"lib.py": library, "guide.rst": ">>> import lib\n>>> lib.in_a_document()"}
    edits = [
        ("lib.py", "in_a_document(): spend(1000 * 1)", "in_a_document(): spend(1000)"),
        ("lib.py", "spend(1000 * 1)", "spend(1000)"),
        ("lib.py", ">>> in_a_docstring()", ">>> for _ in range(5): in_a_docstring()"),
        ("guide.rst", ">>> lib.in_a_document()", ">>> for _ in range(5): lib.in_a_document()"),
        ("lib.py", "spend(2000)", "spend(9000)"),
    ]
    result = weigh(["time"], files, edits, "--doctest-modules", "--doctest-glob=*.rst")
    assert [(cost["subject"], cost["blocks"]) for cost in result.decision["costs"]] == [("lib.py::slowed", True)]
    assert "since the patch edits its doctests: lib.py::in_a_docstring, lib.py::in_a_document" in result.output


def test_what_pytest_does_with_a_log_record_does_not_count(weigh):
    library = """
        import logging
        class Dear:
            def __str__(self): spend(9000); return "dear"
        def port(): spend(10)
    """
    tests = "import lib\ndef test_port(caplog): lib.port(); assert caplog.text.count('dear') == len(caplog.records)"
    edits = [("lib.py", "spend(10)", "spend(10); logging.getLogger('lib').error('%s', Dear())")]
    result = weigh(["time"], {"lib.py": library, "test_a.py": tests}, edits)
    assert (result.code, costs_in(result)) == (0, [])
