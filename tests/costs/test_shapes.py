"""What is read from a statement, an address or a command: its shape, which has no values, and its key."""

from collections import Counter

import pytest

from pytest_maremark.costs.inside.sends import processes, requests, sql
from pytest_maremark.costs.inside.sends.records import Counts, Place, Send, Sighting
from pytest_maremark.costs.loop_lines import LoopLines
from pytest_maremark.costs.metrics.rows import lost_bounds
from pytest_maremark.costs.metrics.sends import Sends
from pytest_maremark.record.events import ChangedStatement
from pytest_maremark.report import statements


@pytest.mark.parametrize(
    ("statement", "shape"),
    [
        ('SELECT "a"."id", "a"."x" FROM "a" WHERE "a"."id" = %s LIMIT 21', "SELECT ... FROM a WHERE a.id = ? LIMIT ?"),
        ("select x from t1 where n in (1, -2.5e-3, NULL) /* user='bob' */", "select ... from t1 where n in (...)"),
        ("insert into t values ('it''s', x'ff'), ('b', 2)", "insert into t values (...)"),
        (r"select E'a\'b', $q$se'cret$q$, $1, :name, %(n)s, a::int", "select ?, ?, ?, ?, ?, a::int"),
        ('select 1 from t where name = "bob" and x is null', "select ... from t where name = ? and x is null"),
        ("select 'cut off", "select ?"),
        (r"select 'C:\'||'x' where a = 'bob'", "select ?||? where a = ?"),
        (r"select 'C:\', 'D:\', 'bob', 'cut off", "select ?, ?, ?, ?"),
        (r"select 'the boys\' toys' where a = 'bob'", "select ? where a = ?"),
        (r"select 'it\'s', 'a \'b\', c', 'C:\\', 'cut off", "select ?, ?, ?, ?"),
        ("select @id, $name, @@version", "select ?, ?, @@version"),
        ("SELECT COALESCE(SUM(a), 0), MAX(b) FROM t", "SELECT SUM(...) FROM t"),
        ("SELECT a, SUM(b) FROM t GROUP BY a", "SELECT ... FROM t GROUP BY a"),
        ("SELECT COUNT(*) OVER () FROM t", "SELECT ... FROM t"),
        ("SELECT COUNT(*) FROM (SELECT a FROM t GROUP BY a)", "SELECT COUNT(...) FROM (SELECT ... FROM t GROUP BY a)"),
        ("SELECT COUNT(*) FROM t WHERE a IN ($1::INTEGER, $2::INTEGER)", "SELECT COUNT(...) FROM t WHERE a IN (...)"),
    ],
)
def test_a_statements_shape_has_no_value(statement, shape):
    assert sql.read(statement).shape == shape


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

    loops = [Sighting("queries", shape, (Place(function, 1),), times) for (function, shape), times in after.items()]
    moves = Sends("queries").moves(counts(before), counts(after), loops, Sends.limits)
    assert [move.blocks for move in moves] == [blocks]


@pytest.mark.parametrize(
    ("first", "second", "is_another_key"),
    [
        (("select a from t where id = %s", [1]), ("select a from t where id = %s", [2]), True),
        (("select a from t where id = 1", None), ("select a from t where id = 2", None), True),
        (("select a from t where :id = id", {"id": "x"}), ("select a from t where :id = id", {"id": "y"}), True),
        (("select a from t where id in (?)", [1]), ("select a from t where id in (?)", [2]), True),
        (
            ("select 1 where b in (?, ?) and c = ?", [1, 2, 3]),
            ("select 1 where b in (?, ?) and c = ?", [1, 2, 4]),
            True,
        ),
        (("select 1 where a > $1 and b = $2", [1, 5]), ("select 1 where a > $1 and b = $2", [2, 5]), False),
        (("select 1 where a = any(%s)", [[1, 2]]), ("select 1 where a = any(%s)", [[3, 4]]), False),
        (("select 1 where a in (1, 2)", None), ("select 1 where a in (3, 4, 5)", None), False),
        (("select 1 limit 5 offset 5", None), ("select 1 limit 5 offset 10", None), False),
        (("select 1 where a between ? and ?", [1, 2]), ("select 1 where a between ? and ?", [3, 4]), False),
        (("select 1 where a = ?", [object()]), ("select 1 where a = ?", [object()]), False),
    ],
)
def test_only_what_a_statement_looks_up_is_its_key(first, second, is_another_key):
    keys = {sql.read(text).key(parameters) for text, parameters in (first, second)}
    assert (len(keys) == 2) == is_another_key


@pytest.mark.parametrize(
    ("address", "is_another_key"),
    [
        ("/a/0,{}", False),
        ("/a?max_id={}", False),
        ("/a?token_id={}", True),
        ("/a/{}", True),
        ("/a?id={}", True),
        ("/a?page={}", False),
        ("/a/page/{}", False),
        ("/a?ids=0,{}", False),
    ],
)
def test_the_pages_and_batches_of_an_address_have_one_key(address, is_another_key):
    assert (requests.key_of(address.format(1)) != requests.key_of(address.format(2))) == is_another_key


@pytest.mark.parametrize(
    ("source", "line", "loop"),
    [
        ("for a in rows():\n    if a:\n        send(a)", 3, (1, True)),
        ("for a in send():\n    pass", 1, None),
        ("for a in rows:\n    for b in KINDS:\n        send(a, b)", 3, (1, True)),
        ("for a in KINDS.items():\n    send(a)", 2, (1, False)),
        ("while True:\n    send(receive())", 2, (1, False)),
        ("while True:\n    row = cursor.fetchone()\n    send(row)", 3, (1, True)),
        ("while True:\n    cursor.execute(poll)\n    row = cursor.fetchone()\n    send(row)", 4, (1, False)),
        ("for n, a in enumerate(KINDS):\n    send(a)", 2, (1, False)),
        ("for a in models.State:\n    send(a)", 2, (1, False)),
        ("for a in sorted(Order.query):\n    send(a)", 2, (1, True)),
        ("x = [\n    send(a)\n    for a in rows\n]", 2, (1, True)),
    ],
)
def test_the_loop_around_a_line(source, line, loop):
    loop_line = LoopLines(lambda path: source.encode()).around([Place("a.py::f", line)])
    assert (loop_line and (loop_line.place.line, loop_line.follows_the_data)) == loop


@pytest.mark.parametrize(
    ("before", "times_before", "after", "lost"),
    [
        ("SELECT ... FROM t LIMIT ?", 1, "SELECT ... FROM t", "lost its LIMIT"),
        ("SELECT COUNT(...) FROM t", 1, "SELECT ... FROM t", "taken the place of one that only counted or summed"),
        ("SELECT ... FROM t WHERE a = ? AND b = ?", 1, "SELECT ... FROM t WHERE a = ?", "lost a condition"),
        ("SELECT ... FROM t WHERE a = ? LIMIT ?", 4, "SELECT ... FROM t WHERE a IN (...)", None),
        ("SELECT ... FROM t LIMIT ?", 1, "SELECT ... FROM other", None),
        ("SELECT ... FROM t WHERE (x LIMIT ?) LIMIT ?", 1, "SELECT ... FROM t WHERE (x LIMIT ?)", "lost its LIMIT"),
        ("SELECT ... FROM t", 1, "SELECT ... FROM t JOIN u", None),
    ],
)
def test_more_rows_count_only_where_a_bound_is_lost(before, times_before, after, lost):
    def counts(shape, times, rows):
        send = Send("queries", shape, True, "f", 1, "")
        return Counts(Counter({send: times}), Counter({send: times}), Counter({send: rows}))

    found = [
        (bound.what, *bound.rows[:2]) for bound in lost_bounds(counts(before, times_before, 2), counts(after, 1, 9))
    ]
    assert found == ([(lost, 2, 9)] if lost else [])


def test_a_long_statement_is_shown_by_its_start_and_where_it_differs():
    common = "SELECT ... FROM t " + "JOIN u ON a " * 20
    changed = ChangedStatement(function="a.py::f", line=3, parent=f"{common}LIMIT ?", patch=common)
    assert statements.in_words([changed]) == [
        "f (a.py:3) sends another statement",
        "  was: SELECT ... FROM t JOIN u [...] ON a JOIN u ON a LIMIT ?",
        "  now: SELECT ... FROM t JOIN u [...] ON a JOIN u ON a",
    ]
