"""Queries, requests and commands: each library is counted once, by the project's line, and without values."""

from collections import Counter

import pytest

from pytest_maremark.costs.inside import processes, queries, requests
from pytest_maremark.costs.inside.tally import Counts, Send
from pytest_maremark.costs.metrics.sends import Sends
from tests.costs.conftest import cost_of, costs_in
from tests.session.conftest import job_for, journal_of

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
                    list(pool.map(lambda n: database.cursor().execute("select 2").close(), range(ROWS)))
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
            for _ in range(3): Order.objects.create(customer=Customer.objects.create())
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
            return [await Order.objects.filter(pk=1).aget() for _ in range(1)]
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


def test_psycopg_on_a_real_server(project, postgres):
    """One watched session shows the counts. The tests above show how the gate compares them."""
    library = f"""
        import asyncio, contextlib, psycopg, psycopg2, psycopg2.extras, sqlalchemy
        ROWS = 4
        def three():
            with psycopg.connect({postgres!r}) as connection:
                for n in range(ROWS): connection.execute("select %s", (n,))
        async def awaited():
            async with await psycopg.AsyncConnection.connect({postgres!r}) as connection:
                await asyncio.gather(*(connection.execute("select %s", (n,)) for n in range(ROWS)))
        def run(): asyncio.run(awaited())
        def two():
            with contextlib.closing(psycopg2.connect({postgres!r})) as connection:
                cursor = connection.cursor(cursor_factory=psycopg2.extras.RealDictCursor)
                for n in range(ROWS): cursor.execute("select %s as n", (n,))
                assert "n" in cursor.fetchone()
        def mapped():
            engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect({postgres!r}))
            with engine.connect() as connection:
                for n in range(ROWS): connection.execute(sqlalchemy.text("select 7"))
            engine.dispose()
    """
    project.write({"lib.py": library, "test_a.py": a_test_for_each("three", "run", "two", "mapped")})
    job = job_for(project)
    assert project.pytest(job.save()).code == 0
    assert journal_of(job, 0).repeats == {
        "test_a.py::test_three": {"lib.py::three:5 select ?": 4},
        "test_a.py::test_run": {"lib.py::awaited:8 select ?": 4},
        "test_a.py::test_two": {"lib.py::two:13 select ? as n": 4},
        "test_a.py::test_mapped": {"lib.py::mapped:18 select ?": 4},
    }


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
            for n in range(ROWS): requests.post("https://shop.invalid/orders")
        async def gathered():
            async with httpx.AsyncClient(verify=False) as client:
                await asyncio.gather(*(client.get("https://shop.invalid/orders") for _ in range(ROWS)))
        async def streamed(base):
            async with aiohttp.ClientSession() as session:
                for n in range(ROWS): (await session.get(f"{base}/users/{n}")).release()
        def commands():
            for n in range(ROWS): subprocess.run(["true", "status", str(n)])
    """
    tests = """
        import asyncio, http.server, threading, pytest, requests, responses, respx, lib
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
        def test_mocked(): responses.post("https://shop.invalid/orders"); lib.mocked()
        @respx.mock
        def test_gathered(): respx.get("https://shop.invalid/orders"); asyncio.run(lib.gathered())
        def test_commands(): lib.commands()
    """
    result = weigh(["requests", "processes"], {"lib.py": library, "test_a.py": tests}, [MORE], env={"NO_PROXY": "*"})
    assert counts_in(result) == {
        **dict.fromkeys(("plain", "real", "streamed"), (1, 4, "4 times: GET 127.0.0.1/users/?")),
        "mocked": (1, 4, "4 times: POST shop.invalid/orders"),
        "gathered": (1, 4, "4 times: GET shop.invalid/orders"),
        "commands": (1, 4, "4 times: true status ..."),
    }
    assert (len(costs_in(result)), cost_of(result, "commands")["metric"]) == (6, "processes")


def test_counting_imports_no_library(weigh):
    names = ("django", "sqlalchemy", "sqlite3", "psycopg", "requests", "httpx", "aiohttp")
    tests = f"import sys, lib\ndef test_a(): lib.f(); assert not sys.modules.keys() & {set(names)}"
    result = weigh(["queries"], {"lib.py": "def f(): return 1", "test_a.py": tests}, [("lib.py", "1", "2")])
    assert (result.code, "1 of 1 changed function was weighed" in result.output) == (0, True)


@pytest.mark.parametrize(
    ("statement", "shape"),
    [
        ('SELECT "a"."id", "a"."x" FROM "a" WHERE "a"."id" = %s LIMIT 21', "SELECT ... FROM a WHERE a.id = ? LIMIT ?"),
        ("select x from t1 where n in (1, -2.5e-3, NULL) /* user='bob' */", "select ... from t1 where n in (...)"),
        ("insert into t values ('it''s', x'ff'), ('b', 2)", "insert into t values (...)"),
        (r"select E'a\'b', $q$se'cret$q$, $1, :name, %(n)s, a::int", "select ?, ?, ?, ?, ?, a::int"),
        ('select 1 from t where name = "bob" and x is null', "select ... from t where name = ? and x is null"),
        ("select 'cut off", "select ?"),
    ],
)
def test_a_statements_shape_has_no_value(statement, shape):
    assert queries.shape_of(statement) == shape


def test_an_address_and_a_command_keep_only_words_of_the_source():
    words = ["/v1/users/", "git", "show", "bob"]
    assert requests.shape_of("get", "https://me:pw@host/v1/users/bob/7?key=k", words) == "GET host/v1/users/?/?"
    assert processes.shape_of(["/usr/bin/git", "show", "hunter"], words) == "git show ..."
    assert processes.shape_of(["/bin/sh", "-c", "TOKEN=x git show"], words) == "? git show"


@pytest.mark.parametrize(
    ("before", "after", "blocks"),
    [
        ({("f", "join"): 1}, {("f", "all"): 1, ("g", "by id"): 3}, True),
        ({("f", "by id"): 20}, {("f", "by id"): 500}, True),
        ({("f", "by id"): 5}, {("f", "by id"): 6}, False),
        ({("f", "all"): 1}, {("f", "all"): 1, ("f", "by id"): 2}, False),
        ({("f", "by id"): 5}, {("moved", "by id"): 5, ("f", "count"): 1}, False),
        ({("f", "by id"): 5}, {("f", "by key"): 5, ("f", "count"): 1}, False),
        ({("f", "by id"): 1, ("g", "by id"): 1, ("h", "by id"): 1}, {("helper", "by id"): 3, ("f", "count"): 1}, False),
        ({("f", "by id"): 5}, {("f", "by key"): 5, ("g", "tags"): 5}, True),
    ],
)
def test_an_old_loop_that_moved_or_changed_its_form_is_not_new(before, after, blocks):
    def counts(sent):
        found = Counter({Send("queries", shape, True, function, 1, ""): n for (function, shape), n in sent.items()})
        return Counts(found, found)

    moves = Sends("queries")._moves(counts(before), counts(after), Sends.limits)
    assert [move.blocks for move in moves] == [blocks]
