"""An N+1 or a lost bound that the one row of a test does not show."""

import contextlib
import sqlite3
import uuid

import pytest

from pytest_maremark.costs.enlarging.row_copies import Copies, copy_rows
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
    def mended(db):
        shelves = db.execute("select shelf from books as c").fetchall()
        return [db.execute("select count(*) from books as d where shelf = ?", row).fetchone()[0] for row in shelves]
    def everyone(db):
        return db.execute("select token from authors as e where name = 'Ann'").fetchall()
    def logged(db):
        db.execute("update books set title = title")
        return db.execute("select name from books as f join authors on authors.id = author").fetchall()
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
    def test_mended(db): assert lib.mended(db) == [1]
    def test_everyone(db): assert len(lib.everyone(db)) == 1
    def test_logged(db): assert lib.logged(db) == [("Ann",)]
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
NO_CONDITION_ON_PURPOSE = (" as e where name = 'Ann'", " as e")
A_BATCH_IN_PLACE_OF_A_LOOP = (
    """return [db.execute("select count(*) from books as d where shelf = ?", row).fetchone()[0] for row in shelves]""",
    """books = db.execute("select shelf from books as d").fetchall()
    return [len([book for book in books if book == row]) for row in shelves]""",
)
A_LOOP_AFTER_A_WRITE = (
    """return db.execute("select name from books as f join authors on authors.id = author").fetchall()""",
    """rows = db.execute("select author from books as f").fetchall()
    return [db.execute("select name from authors as g where id = ?", row).fetchone() for row in rows]""",
)
FAULTS = (A_LOOP, A_LOOP_AFTER_A_WRITE, A_SEARCH_IN_PYTHON)
HARMLESS = (
    ONE_MORE_READ,
    AN_OLD_LOOP_IN_OTHER_WORDS,
    NO_LIMIT_ON_PURPOSE,
    NO_CONDITION_ON_PURPOSE,
    A_BATCH_IN_PLACE_OF_A_LOOP,
)


@pytest.mark.parametrize("where", ['":memory:"', 'tmp_path / "books.db"'], ids=["in memory", "in a file"])
def test_a_new_loop_and_a_lost_condition_block_and_their_neighbours_do_not(weigh, where):
    files = {"lib.py": LIBRARY, "test_a.py": TESTS.replace("WHERE", where)}
    result = weigh(["queries", "rows"], files, [("lib.py", *edit) for edit in (*FAULTS, *HARMLESS)])
    assert costs_in(result) == [
        ("by_name", "rows", "blocks"),
        ("logged", "queries", "blocks"),
        ("on_a_shelf", "queries", "blocks"),
        ("titles", "queries", "listed"),
    ]
    loop = cost_of(result, "on_a_shelf")
    assert (loop["parent"], loop["patch"]) == (1, 11)
    assert loop["evidence"][-1] == "with 18 more rows in books, authors"
    assert (cost_of(result, "by_name")["parent"], cost_of(result, "by_name")["patch"]) == (1, 300)


def test_reads_that_are_too_many_to_try_are_named(project, weigh):
    project.add_to_controller("from pytest_maremark.costs import thresholds; thresholds.MOST_SUSPECT_READS = 1")
    files = {"lib.py": LIBRARY, "test_a.py": TESTS.replace("WHERE", '":memory:"')}
    result = weigh(["queries"], files, [("lib.py", *ONE_MORE_READ), ("lib.py", *AN_OLD_LOOP_IN_OTHER_WORDS)])
    assert "since the patch adds more queries than are tried on more rows: lib.py::titles" in result.output


def test_a_database_with_a_write_ahead_log_gets_no_rows_and_the_verdict_says_so(weigh):
    tests = TESTS.replace("WHERE", 'tmp_path / "books.db"')
    tests = tests.replace("db.executescript(", 'db.execute("pragma journal_mode = wal"); db.executescript(')
    edits = [("lib.py", *A_LOOP), ("lib.py", *A_SEARCH_IN_PYTHON)]
    result = weigh(["queries", "rows"], {"lib.py": LIBRARY, "test_a.py": tests}, edits)
    assert costs_in(result) == [("on_a_shelf", "queries", "listed")]
    reason = "since a query changed in a test that could not be given more rows"
    assert f"Not weighed, {reason}: lib.py::by_name, lib.py::on_a_shelf" in result.output


@pytest.fixture
def db():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(f"pragma foreign_keys = on; {SCHEMA}")
        yield db


@pytest.mark.parametrize(("named", "authors"), [("shelf", 3), ("author", 1), ("authors", 1)])
def test_copies_keep_the_references_that_a_condition_names_and_get_their_own_for_the_others(db, named, authors):
    copy_rows(db, Copies("books", 2, names_in_the_condition=frozenset([named])))
    assert db.execute("select count(*), count(distinct author) from books where shelf = 7").fetchone() == (3, authors)
    assert db.execute("pragma foreign_key_check").fetchall() == []
    assert not db.in_transaction


def test_a_companion_is_copied_only_if_it_refers_to_the_table(db):
    assert copy_rows(db, Copies("authors", 2, frozenset(["books", "unknown"]))) == (4, ("authors", "books"))
    condition = frozenset(["author"])
    assert copy_rows(db, Copies("books", 1, frozenset(["authors"]), condition)).tables == ("books",)


def test_a_unique_text_keeps_its_form_and_other_texts_stay(db):
    db.text_factory = bytes
    copy_rows(db, Copies("authors", 3))
    rows = db.execute("select name, token from authors").fetchall()
    assert {name for name, _ in rows} == {b"Ann"}
    assert len({uuid.UUID(token.decode()) for _, token in rows}) == 4


def test_unique_texts_that_differ_only_at_their_start_all_get_their_copies(db):
    tokens = ["u1", "u2", "a@example.com", "b@example.com"]
    db.executemany("insert into authors (token) values (?)", [(token,) for token in tokens])
    assert copy_rows(db, Copies("authors", 3)).rows == 15


def test_rows_that_vary_in_all_values_are_not_found_by_a_condition(db):
    copy_rows(db, Copies("books", 5, varies_all_values=True))
    found = "select count(*) from books where shelf = 7 or author = 1 or title = 'Rain'"
    assert (db.execute(found).fetchone(), db.execute("select count(*) from books").fetchone()) == ((1,), (6,))


@pytest.mark.parametrize("table", ["empty", "a_view", "unknown"])
def test_nothing_is_copied_for_a_table_without_rows(db, table):
    db.executescript("create table empty (author references authors); create view a_view as select * from books")
    assert copy_rows(db, Copies(table, 3)).rows == 0


def test_rows_that_a_trigger_refuses_leave_nothing_behind(db):
    db.execute("create trigger closed before insert on authors begin select raise(abort, 'closed'); end")
    with pytest.raises(sqlite3.IntegrityError):
        copy_rows(db, Copies("books", 3))
    assert (db.execute("select count(*) from books").fetchone(), db.in_transaction) == ((1,), False)
