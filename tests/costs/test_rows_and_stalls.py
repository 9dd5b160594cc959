"""Rows that are fetched for nothing, and an event loop that has to wait."""

from tests.costs.conftest import AMPLE, FAKE_CLOCK, cost_of, costs_in, only
from tests.costs.test_sends import SHELVES


def test_a_lost_bound_blocks_and_one_that_was_dropped_on_purpose_does_not(weigh):
    library = """
        def paged(db):
            return [row for row in db.execute("select id from books order by id limit 2")]
        def never_full(db):
            return db.execute("select title from books limit 50").fetchall()
        def on_purpose(db):
            return db.execute("select id from books as b limit 50").fetchall()
        def counted(db):
            return db.execute("select count(*) from books where id >= 0").fetchone()[0]
    """
    names = ("paged", "never_full", "on_purpose", "counted")
    tests = SHELVES + "".join(f"    def test_{name}(db): lib.{name}(db)\n" for name in names)
    edits = [
        ("lib.py", ' limit 2")]', '")][:2]'),
        ("lib.py", 'books limit 50").fetchall()', 'books").fetchall()[:50]'),
        ("lib.py", "as b limit 50", "as b"),
        ("lib.py", 'db.execute("select count(*) from', 'len(db.execute("select id from'),
        ("lib.py", "fetchone()[0]", "fetchall())"),
    ]
    result = weigh(["rows"], {"lib.py": library, "test_a.py": tests}, edits)
    rows = {cost["subject"]: (cost["parent"], cost["patch"], cost["blocks"]) for cost in result.decision["costs"]}
    assert rows == {"lib.py::paged": (2, 8, True), "lib.py::never_full": (8, 8, True), "lib.py::counted": (1, 8, True)}
    assert len(result.decision["statements"]) == 4


def test_a_limit_that_a_renamed_function_drops_on_purpose_does_not_block(weigh):
    library = """
        def newest(db):
            return db.execute("select id from books where id < 1 limit 1").fetchone()
        def page(db):
            return db.execute("select title from books where id < 1 limit 50").fetchall()
        def banner(db):
            return bool(newest(db))
        def shelf(db):
            return page(db)
    """
    tests = SHELVES + "    def test_banner(db): assert lib.banner(db)\n    def test_shelf(db): assert lib.shelf(db)\n"
    test_of_two_rows = "def test_two(db): db.execute('insert into books values (-1, 0)'); assert lib.all_new(db)[1]"
    edits = [
        ("lib.py", "def newest(", "def all_new("),
        ("lib.py", "bool(newest(", "bool(all_new("),
        ("lib.py", 'db.execute("select id from', 'list(db.execute("select id from'),
        ("lib.py", ' limit 1").fetchone()', '").fetchall())'),
        ("test_a.py", "def test_shelf(", f"{test_of_two_rows}\ndef test_shelf("),
        ("lib.py", "def page(", "def first_page("),
        ("lib.py", "return page(", "return first_page("),
        ("lib.py", ' limit 50").fetchall()', '").fetchall()[:50]'),
    ]
    result = weigh(["rows"], {"lib.py": library, "test_a.py": tests}, edits)
    assert costs_in(result) == [("first_page", "rows", "blocks")]


OLD_COROUTINES = """
    import asyncio, threading, time, trio
    def compute():
        threading.Event().wait(0.03)  # The thread that takes samples needs real time.
        spend(150_000)
    def nap():
        time.sleep(0)
    async def under_asyncio():
        await asyncio.to_thread(compute)
    async def under_trio():
        await trio.to_thread.run_sync(compute)
    async def sleeps():
        await asyncio.to_thread(nap)
    async def always_slept():
        time.sleep(0)
        return 1
"""
TESTS_OF_COROUTINES = """
    import asyncio, concurrent.futures, trio, lib
    def test_behind_a_client():
        with concurrent.futures.ThreadPoolExecutor() as pool: pool.submit(asyncio.run, lib.under_asyncio()).result()
    def test_trio(): trio.run(lib.under_trio)
    def test_sleeps(): asyncio.run(lib.sleeps())
    def test_always_slept(): asyncio.run(lib.always_slept())
"""


def test_work_that_moves_onto_a_loop_is_named_by_its_line(weigh):
    files = {"lib.py": OLD_COROUTINES, "test_a.py": TESTS_OF_COROUTINES}
    result = weigh(
        ["stall"],
        files,
        [("lib.py", "await asyncio.to_thread(compute)", "compute()"), ("lib.py", "return 1", "return 2")],
    )
    assert costs_in(result) == [("compute", "stall", "blocks")]
    assert "stall  compute (lib.py:3)" in result.output
    assert "through the change to: under_asyncio" in result.output


def test_under_trio_too(weigh):
    files = {"lib.py": OLD_COROUTINES, "test_a.py": TESTS_OF_COROUTINES}
    result = weigh(["stall"], files, [("lib.py", "await trio.to_thread.run_sync(compute)", "compute()")])
    assert costs_in(result) == [("compute", "stall", "blocks")]


def test_a_new_sleep_or_blocking_call_blocks_however_short_it_is(project):
    new_code = """
    import requests, subprocess
    async def fetches():
        requests.get("https://shop.invalid/")
    async def starts():
        subprocess.run(["true"])
    async def starts_properly():
        await (await asyncio.create_subprocess_exec("true")).wait()
    async def reads():
        open(__file__).close()
    async def retries():
        time.sleep(0.0)
    def plain():
        time.sleep(0.00)
    """
    new_tests = """
    import pytest, responses
    @responses.activate
    @pytest.mark.parametrize("name", ["fetches", "starts", "starts_properly", "reads", "retries"])
    def test_new(name):
        responses.get("https://shop.invalid/")
        asyncio.run(getattr(lib, name)())
    def test_its_own_coroutine():
        async def main(): lib.plain()
        asyncio.run(main())
    """
    project.costs = AMPLE
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": OLD_COROUTINES, "test_a.py": TESTS_OF_COROUTINES})
    project.write({"lib.py": OLD_COROUTINES + new_code, "test_a.py": TESTS_OF_COROUTINES + new_tests})
    project.edit("lib.py", "await asyncio.to_thread(nap)", "nap()")
    result = project.against(only("stall"))
    assert costs_in(result) == [(name, "stall", "blocks") for name in ("fetches", "nap", "reads", "retries", "starts")]
    assert cost_of(result, "fetches")["evidence"] == ["the event loop waits for GET shop.invalid/"]


def test_new_code_that_computes_on_a_loop_blocks_too(project):
    project.costs = AMPLE
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": OLD_COROUTINES, "test_a.py": TESTS_OF_COROUTINES})
    new_test = "    def test_new(): asyncio.run(lib.new())"
    project.write(
        {"lib.py": f"{OLD_COROUTINES}    async def new(): compute()", "test_a.py": TESTS_OF_COROUTINES + new_test}
    )
    assert costs_in(project.against(only("stall"))) == [("compute", "stall", "blocks")]
