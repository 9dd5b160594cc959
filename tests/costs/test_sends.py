"""Queries, requests and commands: each library is counted once, by the project's line, and without values."""

from tests.costs.conftest import AMPLE, cost_of, costs_in, only

MORE = ("lib.py", "ROWS = 1", "ROWS = 4")


def counts_in(result):
    found = {cost["subject"].rpartition("::")[2]: cost for cost in result.decision["costs"] if cost["blocks"]}
    return {name: (cost["parent"], cost["patch"], cost["evidence"][0]) for name, cost in found.items()}


def a_test_for_each(*names):
    return "import lib\n" + "".join(f"def test_{name}(): lib.{name}()\n" for name in names)


def test_the_only_test_with_many_rows_is_chosen(weigh):
    library = """
        import contextlib, sqlite3
        def names(rows):
            with contextlib.closing(sqlite3.connect(":memory:")) as database:
                for n in range(1): database.execute("select ?", (n,))
    """
    tests = "import lib\n" + "".join(f"def test_{n}(): lib.names({9 if n == 7 else 1})\n" for n in range(40))
    result = weigh(["queries"], {"lib.py": library, "test_a.py": tests}, [("lib.py", "range(1)", "range(rows)")])
    assert counts_in(result) == {"names": (1, 9, "9 times: select ?")}


def test_sqlite_and_sqlalchemy_also_when_awaited(weigh):
    library = """
        import asyncio, concurrent.futures, contextlib, sqlite3
        import sqlalchemy
        from sqlalchemy.ext.asyncio import create_async_engine
        ROWS = 1
        def plain():
            with contextlib.closing(sqlite3.connect(":memory:")) as database:
                for n in range(ROWS): database.execute("select ? where 'hunter2' > ?", (n, "hunter3"))
        def mapped():
            with sqlalchemy.create_engine("sqlite://").connect() as connection:
                for n in range(ROWS): connection.execute(sqlalchemy.text("select :n"), {"n": n})
        async def awaited():
            async with (engine := create_async_engine("sqlite+aiosqlite://")).connect() as connection:
                for n in range(ROWS): await connection.execute(sqlalchemy.text("select 1 + :n"), {"n": n})
            await engine.dispose()
        def run(): asyncio.run(awaited())
        def through(adapter):
            for n in range(ROWS): adapter(n)
            for n in range(8 // ROWS): adapter(n, "insert into t values (?)")
        def shared():
            with contextlib.closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
                with concurrent.futures.ThreadPoolExecutor(4) as pool:
                    list(pool.map(lambda n: database.cursor().execute("select ?", (n,)).close(), range(ROWS)))
        def one_each(database):
            for n in range(1 + (ROWS > 1)): database.execute(f"select {n} as c{n}")
        def writes(database):
            for n in range(ROWS): database.execute("insert into t values (?)", (n,))
    """
    tests = """
import contextlib, sqlite3, pytest
@pytest.fixture
def database():
    lib.plain()
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        yield connection.execute("create table t (a)").connection
def test_loop(database):
    for _ in range(5): lib.one_each(database)
def test_through(database): lib.through(lambda n, text="select ?": database.execute(text, (n,)))
def test_shared(): lib.shared()
def test_writes(database): lib.writes(database)
"""
    result = weigh(
        ["queries"], {"lib.py": library, "test_a.py": a_test_for_each("plain", "mapped", "run") + tests}, [MORE]
    )
    assert counts_in(result) == {
        "plain": (1, 4, "4 times: select ? where ? > ?"),
        **dict.fromkeys(("mapped", "through", "shared"), (1, 4, "4 times: select ?")),
        "awaited": (1, 4, "4 times: select ? + ?"),
    }
    assert {("one_each", "queries", "listed"), ("writes", "queries", "listed")} < set(costs_in(result))
    assert "hunter" not in result.record.read_text()


DJANGO = {
    "conftest.py": """
        import pathlib, django, pytest
        from django.conf import settings
        settings.configure(
            INSTALLED_APPS=["shop"], ROOT_URLCONF="shop.views", ALLOWED_HOSTS=["*"], SECRET_KEY="x",
            DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
            TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
        )
        django.setup()
        @pytest.fixture(scope="session", autouse=True)
        def rows():
            from django.core.management import call_command
            from shop.models import Customer, Order
            call_command("migrate", run_syncdb=True)
            customer = Customer.objects.create()  # One for all, so that the keys of the queries are all the same.
            for _ in range(3): Order.objects.create(customer=customer)
    """,
    "shop/__init__.py": "",
    "shop/models.py": """
        from django.db import models
        class Customer(models.Model): pass
        class Order(models.Model): customer = models.ForeignKey(Customer, models.CASCADE)
    """,
    "shop/views.py": """
        from django.urls import path
        from django.views.generic import ListView
        from .models import Order
        class Orders(ListView):
            queryset = Order.objects.select_related("customer")
        def names():
            orders = Order.objects.select_related("customer")
            return [order.customer for order in orders]
        async def awaited():
            return [await Order.objects.filter(pk=n + 1).aget() for n in range(1)]
        urlpatterns = [path("", Orders.as_view())]
    """,
    "shop/templates/shop/order_list.html": "{% for order in object_list %}\n{{ order.customer }}\n{% endfor %}",
    "test_a.py": """
        from asgiref.sync import async_to_sync
        from django.test import Client
        from shop import views
        def test_page(): assert Client().get("/").status_code == 200
        def test_awaited():
            async def test_inside(): await views.awaited()
            async_to_sync(test_inside)()
        def test_names(): assert len(views.names()) == 3
    """,
}


def test_a_lazy_load_in_django_names_the_line_or_the_template_that_touched_it(weigh):
    result = weigh(
        ["queries"],
        DJANGO,
        [("shop/views.py", 'select_related("customer")', "all()"), ("shop/views.py", "range(1)", "range(3)")],
    )
    awaited = (1, 3, "3 times: SELECT ... FROM shop_order WHERE shop_order.id = ? LIMIT ?")
    load = (1, 4, "3 times: SELECT ... FROM shop_customer WHERE shop_customer.id = ? LIMIT ?")
    assert (result.code, counts_in(result)) == (
        1,
        {"awaited": awaited, "names": load, "shop/templates/shop/order_list.html": load},
    )
    assert "queries  names (shop/views.py:8)" in result.output
    assert "queries  shop/templates/shop/order_list.html:2" in result.output
    assert cost_of(result, "shop/templates/shop/order_list.html")["evidence"][1:] == [
        "in the loop at shop/templates/shop/order_list.html:1",
        "it loads Order.customer for each row; the usual remedy is select_related('customer')",
    ]
    joined = "SELECT ... FROM shop_order INNER JOIN shop_customer ON (shop_order.customer_id = shop_customer.id)"
    assert f"was: {joined}\n    now: SELECT ... FROM shop_order\n" in result.output


def test_requests_through_each_library_and_its_mock_and_commands(weigh):
    library = """
        import asyncio, subprocess, urllib.request
        import aiohttp, httpx, requests
        ROWS = 1
        def plain(base):
            for n in range(ROWS): urllib.request.urlopen(f"{base}/users/{n}?token=hunter2").close()
        def real(base):
            for n in range(ROWS): requests.get(f"{base}/users/{n}")
        def mocked():
            for n in range(ROWS): requests.get("https://shop.invalid/orders", params={"id": n})
        def posted():
            for n in range(ROWS): requests.post(f"https://shop.invalid/orders/{n}")
        def paged():
            for n in range(ROWS): requests.get("https://shop.invalid/orders", params={"page": n})
        def retried():
            for n in range(ROWS): requests.get("https://shop.invalid/orders")
        async def gathered():
            async with httpx.AsyncClient(verify=False) as client:
                await asyncio.gather(*(client.get(f"https://shop.invalid/orders?id={n}") for n in range(ROWS)))
        async def streamed(base):
            async with aiohttp.ClientSession() as session:
                for n in range(ROWS): (await session.get(f"{base}/users/{n}")).release()
        def commands():
            for n in range(ROWS): subprocess.run(["true", "status", str(n)])
    """
    tests = """
        import asyncio, http.server, re, threading, pytest, requests, responses, respx, lib
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self): self.send_response(204); self.end_headers()
        @pytest.fixture
        def base():
            with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
                threading.Thread(target=server.serve_forever, args=(0.001,), daemon=True).start()
                yield f"http://127.0.0.1:{server.server_port}"
                server.shutdown()
        def test_plain(base): lib.plain(base)
        def test_real(base): lib.real(base)
        def test_streamed(base): asyncio.run(lib.streamed(base))
        def test_own(base):
            for _ in range(lib.ROWS): requests.get(base)
        @responses.activate
        @pytest.mark.parametrize("name", ["mocked", "posted", "paged", "retried"])
        def test_mocked(name):
            responses.add("POST" if name == "posted" else "GET", re.compile(".*"))
            getattr(lib, name)()
        @respx.mock
        def test_gathered(): respx.get("https://shop.invalid/orders"); asyncio.run(lib.gathered())
        def test_commands(): lib.commands()
    """
    result = weigh(["requests", "processes"], {"lib.py": library, "test_a.py": tests}, [MORE], env={"NO_PROXY": "*"})
    assert counts_in(result) == {
        **dict.fromkeys(("plain", "real", "streamed"), (1, 4, "4 times: GET 127.0.0.1/users/?")),
        **dict.fromkeys(("mocked", "gathered"), (1, 4, "4 times: GET shop.invalid/orders")),
        "commands": (1, 4, "4 times: true status ..."),
    }
    assert cost_of(result, "commands")["metric"] == "processes"


def test_counting_imports_no_library(weigh):
    names = (
        "django",
        "sqlalchemy",
        "sqlite3",
        "psycopg",
        "asyncpg",
        "pymysql",
        "redis",
        "pymongo",
        "trio",
        "requests",
        "httpx",
        "aiohttp",
    )
    tests = f"import sys, lib\ndef test_a(): lib.f(); assert not sys.modules.keys() & {set(names)}"
    result = weigh(["queries"], {"lib.py": "def f(): return 1", "test_a.py": tests}, [("lib.py", "1", "2")])
    assert (result.code, "1 of 1 changed function was weighed" in result.output) == (0, True)


SHELVES = """
    import sqlite3, pytest, lib
    @pytest.fixture
    def db():
        db = sqlite3.connect(":memory:")
        db.execute("create table books (id, title)")
        db.executemany("insert into books values (?, 'title')", [(n,) for n in range(8)])
        yield db
        db.close()
"""
OLD_LOOPS = """
    def ids(db):
        return [number for number, in db.execute("select id from books").fetchall()]
    def title(db, number):
        return db.execute("select title from books where id = ?", [number]).fetchone()
    def renamed(db):
        for number in ids(db):
            db.execute("select 1 from books where id = ?", [number])
    def untested(db):
        for number in ids(db):
            db.execute("select 2 from books as b where b.id = ?", [number])
"""
NEW_CODE = """
    def in_a_loop(db):
        for number in ids(db):
            title(db, number)
    def by_a_library(db):
        return list(map(lambda number: db.execute("select ? + 1", [number]), ids(db)))
    def one_for_each_call(db, number):
        return [row for row in db.execute("select ? + 2", [number])]
    def three_lines(db):
        title(db, 1)
        title(db, 2)
        title(db, 3)
    def over_a_constant(db):
        for number in (1, 2, 3): db.execute("select ? + 3", [number])
    def in_pages(db):
        for offset in ids(db): db.execute("select id from books limit 2 offset ?", [offset])
    def with_a_last_batch_of_one(db):
        for batch in [[1, 2], [3, 4], [5]].copy():
            db.execute(f"select 4 where 1 in ({','.join('?' * len(batch))})", batch)
    def in_batches(db):
        for number in ids(db): db.execute("select id from books where id in (?, ?)", [number, -number])
    def calls_an_old_loop(db):
        untested(db)
"""
NEW_TESTS = """
    @pytest.mark.parametrize("name", "in_a_loop by_a_library three_lines over_a_constant in_pages in_batches".split())
    def test_new(db, name): getattr(lib, name)(db)
    def test_last_batch(db): lib.with_a_last_batch_of_one(db)
    def test_a_loop_of_the_test(db):
        for number in range(5): lib.one_for_each_call(db, number)
    def test_an_old_loop(db): lib.calls_an_old_loop(db)
    def test_with_a_new_name(db): lib.with_a_new_name(db)
"""


def test_a_new_loop_needs_no_parent_and_one_that_is_old_or_no_loop_does_not_block(project):
    project.costs = AMPLE
    project.commit({"lib.py": OLD_LOOPS, "test_a.py": f"{SHELVES}    def test_renamed(db): lib.renamed(db)"})
    moved = OLD_LOOPS.replace("renamed", "with_a_new_name").replace("for number in ids(db):", "for key in ids(db):", 1)
    moved = moved.replace('1 from books where id = ?", [number]', '1 from books where id = ?", [key]')
    project.write({"lib.py": moved + NEW_CODE, "test_a.py": SHELVES + NEW_TESTS})
    result = project.against(only("queries"))
    assert counts_in(result) == {
        "title": (0, 8, "8 times: select ... from books where id = ?"),
        "by_a_library": (0, 8, "8 times: select ? + ?"),
    }
    assert "in the loop at lib.py:13" in result.output
    assert "through the change to: in_a_loop (lib.py:14)" in result.output


def test_counting_keeps_no_variable_of_a_caller_alive(weigh):
    library = """
        import contextlib, sqlite3, weakref
        ROWS = 1
        class Local: pass
        def look_up():
            local = Local()
            with contextlib.closing(sqlite3.connect(":memory:")) as database:
                for n in range(ROWS): database.execute("select ?", (n,))
            return weakref.ref(local)
    """
    tests = "import lib\ndef test_look_up(): assert lib.look_up()() is None"
    result = weigh(["queries"], {"lib.py": library, "test_a.py": tests}, [MORE])
    assert counts_in(result) == {"look_up": (1, 4, "4 times: select ?")}


def test_a_new_view_that_is_all_declarations_has_a_new_loop(project):
    project.costs = AMPLE
    project.commit({**DJANGO, "test_a.py": "def test_nothing(): pass"})
    view = """
        class Lazy(ListView):
            queryset = Order.objects.all()
        urlpatterns.append(path("lazy", Lazy.as_view()))
    """
    test = "from django.test import Client\ndef test_lazy(): assert Client().get('/lazy').status_code == 200"
    project.write({"shop/views.py": DJANGO["shop/views.py"] + view, "test_b.py": test})
    result = project.against(only("queries"))
    assert (result.code, "it loads Order.customer for each row" in result.output) == (1, True)


def test_rows_of_earlier_tests_count_and_so_does_a_test_whose_number_of_queries_was_raised(weigh):
    library = """
        def shared(db):
            return [number for number, in db.execute("select id from shared").fetchall()]
        def asserted(db):
            return [number for number, in db.execute("select id from books").fetchall()]
    """
    tests = f"""{SHELVES}
    @pytest.fixture(scope="session")
    def lasting():
        db = sqlite3.connect(":memory:")
        yield db.execute("create table shared (id)").connection
        db.close()
    @pytest.mark.parametrize("number", range(4))
    def test_adds(lasting, number): lasting.execute("insert into shared values (?)", [number])
    def test_shared(lasting): lib.shared(lasting)
    @pytest.fixture
    def assert_num_queries(db):
        import contextlib
        @contextlib.contextmanager
        def check(wanted):
            seen = []
            db.set_trace_callback(seen.append)
            yield
            assert len(seen) == wanted
        return check
    def test_asserted(db, assert_num_queries):
        with assert_num_queries(1): lib.asserted(db)
    """
    edits = [("lib.py", "[number for", '[db.execute("select ?", [number]) for'), ("test_a.py", "ries(1)", "ries(9)")]
    result = weigh(["queries"], {"lib.py": library, "test_a.py": tests}, edits)
    assert counts_in(result) == {"shared": (0, 4, "4 times: select ?"), "asserted": (1, 9, "8 times: select ?")}


def test_a_server_that_is_reached_through_another_library_is_named(weigh, inbox):
    library = f"""
        import socket, urllib.request
        def ask():
            urllib.request.urlopen({inbox.url!r}).close()
            socket.create_connection(("127.0.0.1", {inbox.server_port})).close()
            return 1
    """
    files = {"lib.py": library, "test_a.py": a_test_for_each("ask")}
    result = weigh(["queries"], files, [("lib.py", "return 1", "return 2")], env={"NO_PROXY": "*"})
    assert result.decision["notes"] == ["Not counted: what the project sends to a server through socket"]
