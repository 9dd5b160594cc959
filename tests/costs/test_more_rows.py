"""An N+1 or a lost bound that the one row of a test does not show."""

import contextlib
import sqlite3
import uuid

import pytest

from pytest_maremark.costs.enlarging.database import Copies, copy_rows
from tests.costs.conftest import cost_of, costs_in

SCHEMA = """
    create table authors (id integer primary key, name text, token text unique);
    create table books (id integer primary key, shelf integer, author integer references authors (id), title text);
    insert into authors values (1, 'Ann', '0f8fad5bd9cb469fa16570867728950e');
    insert into books values (1, 7, 1, 'Rain');
"""
LIBRARY = """
    def on_a_shelf(db):
        return db.execute("select name from books join authors on authors.id = author where shelf = 7").fetchall()
    def titles(db):
        return db.execute("select title from books").fetchall()
    def always_a_loop(db):
        rows = db.execute("select author from books as b").fetchall()
        return [db.execute("select name from authors as a where id = ?", row).fetchone() for row in rows]
    def by_name(db):
        return db.execute("select id from authors where name = ?", ["Ann"]).fetchone()[0]
    def page(db):
        return db.execute("select id from books order by id limit 50").fetchall()
"""
TESTS = f"""
    import contextlib, sqlite3, pytest, lib
    @pytest.fixture
    def db(tmp_path):
        with contextlib.closing(sqlite3.connect(WHERE)) as db:
            db.executescript({SCHEMA!r})
            yield db
            assert db.execute("select count(*) from books").fetchone() == (1,)
    def test_on_a_shelf(db): assert lib.on_a_shelf(db) == [("Ann",)]
    def test_titles(db): assert lib.titles(db) == [("Rain",)]
    def test_always_a_loop(db): assert lib.always_a_loop(db) == [("Ann",)]
    def test_by_name(db): assert lib.by_name(db) == 1
    def test_page(db): assert lib.page(db) == [(1,)]
"""
A_LOOP = (
    'return db.execute("select name from books join authors on authors.id = author where shelf = 7").fetchall()',
    """rows = db.execute("select author from books where shelf = 7").fetchall()
    return [db.execute("select name from authors where id = ?", row).fetchone() for row in rows]""",
)
ONE_MORE_READ = (
    'return db.execute("select title',
    """db.execute("select count(*) from authors").fetchone()
    return db.execute("select title""",
)
AN_OLD_LOOP_IN_OTHER_WORDS = ("as a where id = ?", "as a where a.id = ?")
A_SEARCH_IN_PYTHON = (
    """return db.execute("select id from authors where name = ?", ["Ann"]).fetchone()[0]""",
    """for number, name in db.execute("select id, name from authors").fetchall():
        if name.lower() == "ann": return number""",
)
NO_LIMIT_ON_PURPOSE = (" limit 50", "")


@pytest.mark.parametrize("where", ['":memory:"', 'tmp_path / "books.db"'], ids=["in memory", "in a file"])
def test_a_new_loop_and_a_lost_condition_block_and_their_neighbours_do_not(weigh, where):
    edits = (A_LOOP, ONE_MORE_READ, AN_OLD_LOOP_IN_OTHER_WORDS, A_SEARCH_IN_PYTHON, NO_LIMIT_ON_PURPOSE)
    files = {"lib.py": LIBRARY, "test_a.py": TESTS.replace("WHERE", where)}
    result = weigh(["queries", "rows"], files, [("lib.py", *edit) for edit in edits])
    assert costs_in(result) == [
        ("by_name", "rows", "blocks"),
        ("on_a_shelf", "queries", "blocks"),
        ("titles", "queries", "listed"),
    ]
    loop = cost_of(result, "on_a_shelf")
    assert (loop["parent"], loop["patch"]) == (1, 11)
    assert loop["evidence"][-1] == "with 18 copies of the test's rows in books, authors"
    assert (cost_of(result, "by_name")["parent"], cost_of(result, "by_name")["patch"]) == (1, 300)


@pytest.fixture
def db():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(f"pragma foreign_keys = on; {SCHEMA}")
        yield db


def test_copies_keep_their_references_unless_those_are_copied_too(db):
    assert copy_rows(db, Copies(("books",), 2)).rows == 2
    assert db.execute("select count(*), count(distinct author) from books where shelf = 7").fetchone() == (3, 1)
    assert copy_rows(db, Copies(("books", "authors"), 5)).rows > 5
    assert db.execute("pragma foreign_key_check").fetchall() == []
    assert not db.in_transaction


@pytest.mark.parametrize(("named", "tables"), [("shelf", ("books", "authors")), ("author", ("books",))])
def test_a_referred_table_is_copied_too_unless_the_statement_names_the_reference(db, named, tables):
    assert copy_rows(db, Copies(("books",), 2, fixed_references=frozenset([named]))).tables == tables


def test_a_unique_text_keeps_its_form_and_other_texts_stay(db):
    copy_rows(db, Copies(("authors",), 3))
    rows = db.execute("select name, token from authors").fetchall()
    assert {name for name, _ in rows} == {"Ann"}
    assert len({uuid.UUID(token) for _, token in rows}) == 4


@pytest.mark.parametrize("other", ["empty", "a_view", "unknown"])
def test_nothing_is_copied_beside_a_table_without_rows(db, other):
    db.executescript("create table empty (id); create view a_view as select * from books")
    assert copy_rows(db, Copies(("books", other), 3)).rows == 0
    assert db.execute("select count(*) from books").fetchone() == (1,)
