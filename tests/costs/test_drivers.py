"""Each driver on its real server. One watched session shows its counts; `test_sends.py` shows how they are judged."""

import psycopg

from pytest_maremark.costs.inside.sends.records import Summary
from tests.costs.conftest import AMPLE, only
from tests.servers import running_mariadb, running_mongodb, running_redis
from tests.session.conftest import job_for, journal_of


def counted_in(project, library, *names):
    """Returns for each of these functions its loops of look-ups, the most rows of a read, and its blocking calls."""
    calls = "".join(f"def test_{name}(): lib.{name}()\n" for name in names)
    project.write({"lib.py": library, "test_a.py": f"import lib\n{calls}"})
    job = job_for(project)
    assert project.pytest(job.save()).code == 0
    counted = {}
    for test, fields in journal_of(job, 0).sent.items():
        summary = Summary.from_json(fields)
        assert not summary.uncounted
        loops = [(loop.shape, loop.times) for loop in summary.loops]
        counted[test.rpartition("::test_")[2]] = (loops, max(summary.rows.values(), default=0), len(summary.blocking))
    return counted


def test_postgresql(project, postgres):
    library = f"""
        import asyncio, contextlib, asyncpg, psycopg, psycopg2, psycopg2.extras, sqlalchemy
        from sqlalchemy.ext.asyncio import create_async_engine
        ADDRESS = {postgres!r}
        PARTS = dict(part.split("=") for part in ADDRESS.replace("dbname", "database").split())
        SERIES = "select generate_series(1, 7)"
        def three():
            with psycopg.connect(ADDRESS) as connection:
                for n in range(4): connection.execute("select %s", (n,))
                connection.execute(SERIES).fetchone()
        def two():
            factory = psycopg2.extras.RealDictConnection
            with contextlib.closing(psycopg2.connect(ADDRESS, connection_factory=factory)) as connection:
                cursor = connection.cursor()
                for n in range(4): cursor.execute("select %(n)s as n", dict(n=n))
                assert "n" in cursor.fetchone()
                connection.cursor(cursor_factory=psycopg2.extras.NamedTupleCursor).execute(SERIES)
        def mapped():
            engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(ADDRESS))
            with engine.connect() as connection:
                for n in range(4): connection.execute(sqlalchemy.text("select :n"), dict(n=n))
                connection.execute(sqlalchemy.text(SERIES))
            engine.dispose()
        async def _gathered():
            async with await psycopg.AsyncConnection.connect(ADDRESS) as connection:
                await asyncio.gather(*(connection.execute("select %s", (n,)) for n in range(4)))
        async def _pooled():
            async with asyncpg.create_pool(min_size=1, **PARTS) as pool:
                for n in range(4): await pool.fetchval("select $1::int", n)
                await pool.fetch(SERIES)
        async def _mapped_and_awaited():
            engine = create_async_engine("postgresql+asyncpg://", async_creator=lambda: asyncpg.connect(**PARTS))
            async with engine.connect() as connection:
                for n in range(4): await connection.execute(sqlalchemy.select(sqlalchemy.literal(n)))
                await connection.execute(sqlalchemy.text(SERIES))
            await engine.dispose()
        async def _blocking():
            with psycopg.connect(ADDRESS) as connection: connection.execute(SERIES)
        def gathered(): asyncio.run(_gathered())
        def pooled(): asyncio.run(_pooled())
        def mapped_and_awaited(): asyncio.run(_mapped_and_awaited())
        def blocking(): asyncio.run(_blocking())
    """
    assert counted_in(
        project, library, "three", "two", "mapped", "gathered", "pooled", "mapped_and_awaited", "blocking"
    ) == {
        "three": ([("select ?", 4)], 7, 0),
        "two": ([("select ? as n", 4)], 7, 0),
        "mapped": ([("select ?", 4)], 7, 0),
        "gathered": ([("select ?", 4)], 0, 0),
        "pooled": ([("select ?::int", 4)], 7, 0),
        "mapped_and_awaited": ([("SELECT ?::INTEGER AS anon_1", 4)], 7, 0),
        "blocking": ([], 7, 1),
    }


def test_mysql(project):
    with running_mariadb() as path:
        library = f"""
            import pymysql
            def plain():
                with pymysql.connect(unix_socket={path!r}, user="test") as connection:
                    cursor = connection.cursor(pymysql.cursors.DictCursor)
                    for n in range(4): cursor.execute("select %s", n)
                    cursor.execute("select 1 union select 2 union select 3")
        """
        assert counted_in(project, library, "plain") == {"plain": ([("select ?", 4)], 3, 0)}


def test_redis(project):
    with running_redis() as path:
        library = f"""
            import asyncio, redis, redis.asyncio
            def plain():
                with redis.Redis(unix_socket_path={path!r}) as client:
                    for n in range(4): client.get(f"user:{{n}}")
                    for n in range(4): client.mget(n, n + 1)
                    pipeline = client.pipeline()
                    for n in range(7): pipeline.get(n).rpush("list", n)
                    pipeline.execute()
                    client.lrange("list", 0, -1)
            async def _awaited():
                async with redis.asyncio.Redis(unix_socket_path={path!r}) as client:
                    for n in range(4): await client.hget("users", n)
            def awaited(): asyncio.run(_awaited())
        """
        assert counted_in(project, library, "plain", "awaited") == {
            "plain": ([("Redis GET user:?", 4)], 7, 0),
            "awaited": ([("Redis HGET users", 4)], 0, 0),
        }


def test_mongodb(project):
    with running_mongodb() as path:
        library = f"""
            import asyncio, urllib.parse, pymongo
            ADDRESS = "mongodb://" + urllib.parse.quote({path!r}, safe="")
            def plain():
                with pymongo.MongoClient(ADDRESS) as client:
                    users = client.shop.users
                    users.insert_many([dict(_id=n) for n in range(7)])
                    for n in range(4): users.find_one(dict(_id=n))
                    for n in range(4): users.find_one(dict(_id={{"$in": [n, n + 1]}}))
                    list(users.find(batch_size=2))
            async def _awaited():
                async with pymongo.AsyncMongoClient(ADDRESS) as client:
                    for n in range(4): await client.shop.users.find_one(dict(_id=n))
            def awaited(): asyncio.run(_awaited())
        """
        look_ups = [("MongoDB find FROM users WHERE {_id: ?} LIMIT ?", 4)]
        assert counted_in(project, library, "plain", "awaited") == {
            "plain": (look_ups, 7, 0),
            "awaited": (look_ups, 0, 0),
        }


SHOP = {
    "shop/__init__.py": "",
    "shop/models.py": """
        from django.db import models
        class Customer(models.Model): pass
        class Order(models.Model): customer = models.ForeignKey(Customer, models.CASCADE)
        def customers(): return [order.customer for order in Order.objects.select_related("customer")]
    """,
    "test_a.py": """
        from shop.models import Customer, Order, customers
        def test_customers(db):
            for _ in range(3): Order.objects.create(customer=Customer.objects.create())
            assert len(customers()) == 3
    """,
}


def test_each_side_has_its_own_schema_and_a_reused_database_is_left_as_the_users_run_left_it(project, postgres):
    host = dict(part.split("=") for part in postgres.split())["host"]
    database = {"ENGINE": "django.db.backends.postgresql", "HOST": host, "USER": "test", "NAME": "shop"}
    settings = f"INSTALLED_APPS = ['shop']\nDATABASES = {{'default': {database}}}"
    project.costs = AMPLE
    project.commit({**SHOP, "settings.py": settings})
    project.edit("shop/models.py", "Model): pass", "Model): level = models.IntegerField(default=0)")
    project.edit("shop/models.py", 'select_related("customer")', "all()")
    options = ("--ds=settings", "--reuse-db", "-n1", only("queries"))
    result = project.against(*options, plugins="pytest_django.plugin,xdist.plugin")
    assert [(cost["parent"], cost["patch"], cost["blocks"]) for cost in result.decision["costs"]] == [(1, 4, True)]

    with psycopg.connect(postgres) as connection:
        kept = connection.execute("select datname from pg_database where datname like '%shop%'").fetchall()
    assert kept == [("test_shop_gw0",)]
    with psycopg.connect(postgres, dbname="test_shop_gw0") as connection:
        # The patch's column is there, and only the user's run has drawn numbers.
        assert connection.execute("select level from shop_customer").fetchall() == []
        assert connection.execute("select last_value from shop_customer_id_seq").fetchall() == [(3,)]
