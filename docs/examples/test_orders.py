"""SQLite, with a rollback as the reset between calls and between a property's examples."""

import contextlib
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_maremark import Workload


def purge_loop(database, below=50):
    rows = database.execute("select id, total from orders").fetchall()
    for order, total in rows:
        if total < below:
            database.execute("delete from orders where id = ?", (order,))
    return database.execute("select count(*) from orders").fetchone()[0]


def purge_sql(database, below=50):
    database.execute("delete from orders where total < ?", (below,))
    return database.execute("select count(*) from orders").fetchone()[0]


def begin(database):
    database.execute("begin")
    return database


@pytest.fixture
def orders():
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as database:

        def load(rng):
            database.execute("create table orders (id integer primary key, total real)")
            database.executemany("insert into orders (total) values (?)", [(x,) for x in rng.uniform(0, 100, 500)])
            return database

        yield Workload(materialize=load, prepare=begin, reset=lambda database: database.execute("rollback"))


def test_purge(bench, orders):
    bench.compare({"loop": purge_loop, "sql": purge_sql}, orders, max_ratio={"sql": 0.5})


@given(below=st.integers(0, 100))
def test_purge_keeps_the_rest(orders, below):
    (kept,) = orders.execute("select count(*) from orders where total >= ?", (below,)).fetchone()
    assert orders.execute("select count(*) from orders").fetchone() == (500,)
    assert purge_sql(orders, below) == kept
