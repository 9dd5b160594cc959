"""Every timed call finds its input fresh, however it reaches it, and harmless state goes on counting."""

import collections
import functools
import heapq
import io
import itertools
import sqlite3
from unittest import mock

import numpy as np
import pytest
import scipy.sparse

from pytest_maremark.benchmarks.implementations import as_implementation, isolated
from pytest_maremark.benchmarks.inputs.captured import CapturedState, Sources
from pytest_maremark.benchmarks.study.study import BenchmarkCall, Study
from pytest_maremark.measuring.timing.loop import RunnerFailed
from pytest_maremark.measuring.timing.seeds import Seeds
from tests.projects import FAKE_CLOCK, NO_TESTS

UNSORTED = list(range(30, 0, -1))
GLOBAL = list(UNSORTED)
CALLS = 5


def time(*functions):
    """Validates them, and runs two batches of each."""
    implementations = {str(index): as_implementation(function) for index, function in enumerate(functions)}
    asked = BenchmarkCall(implementations=implementations, lone=len(functions) == 1, sources=Sources(__file__))
    study = Study("case", asked, Seeds(1), lambda event: None)
    study.validate()
    assert not study.failures
    with study.runners(0) as runners:
        for runner in runners * 2:
            runner.run(CALLS)


def sort(items):
    assert list(items) == UNSORTED
    items.sort()


def drain(items):
    assert len(items) == len(UNSORTED)
    items.clear()


class Table:
    shared = list(UNSORTED)  # noqa: RUF012

    def __init__(self):
        self._rows, self.is_sorted = list(UNSORTED), False

    def order(self):
        assert not self.is_sorted
        sort(self._rows)
        self.is_sorted = True
        return self._rows[0]

    def order_shared(self):
        sort(self.shared)


class Slotted:
    __slots__ = ("rows",)

    def __init__(self):
        self.rows = list(UNSORTED)

    def __call__(self):
        assert self.rows == UNSORTED
        self.rows = sorted(self.rows)


def over(change, data):
    return lambda: change(data)


def rebinding():
    items = list(UNSORTED)

    def call():
        nonlocal items
        assert items == UNSORTED
        items = sorted(items)

    return call


def read(stream):
    assert stream.read(2) == b"ab"


def scale(matrix):
    assert matrix.sum() == 3
    matrix.data *= 2


def pop(heap):
    assert heapq.heappop(heap) == 1


def filling():
    seen, was_empty = set(), []

    def call():
        was_empty.append(not seen)
        seen.update(UNSORTED)

    return call, was_empty


WAYS = {
    "closure": lambda: over(sort, list(UNSORTED)),
    "nested partial": lambda: over(lambda inner: inner(), functools.partial(sort, items=list(UNSORTED))),
    "default": lambda: lambda items=list(UNSORTED): sort(items),
    "global": lambda: lambda: sort(GLOBAL),
    "method": lambda: Table().order,
    "class attribute": lambda: Table().order_shared,
    "slots": Slotted,
    "rebinding": rebinding,
    "nested data": lambda: over(lambda data: sort(data["rows"][0]), {"rows": (list(UNSORTED),)}),
    "array": lambda: over(sort, np.array(UNSORTED)),
    "bytes": lambda: over(drain, bytearray(UNSORTED)),
    "deque": lambda: over(drain, collections.deque(UNSORTED)),
    "ordered": lambda: over(drain, collections.OrderedDict.fromkeys(UNSORTED)),
    "set": lambda: over(drain, set(UNSORTED)),
    "heap": lambda: over(pop, sorted(UNSORTED)),
    "stream": lambda: over(read, io.BytesIO(b"abcdef")),
    "a library's": lambda: over(scale, scipy.sparse.csr_array(np.eye(3))),
    "isolated": lambda: isolated(over(sort, list(UNSORTED))),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_call_finds_its_input_fresh(way):
    time(WAYS[way]())


def test_a_set_that_only_the_first_call_would_fill_is_emptied():
    call, was_empty = filling()
    time(call)
    assert was_empty[2:] == [True] * 2 * CALLS


def test_rivals_that_share_a_list_each_find_it_fresh():
    items = list(UNSORTED)

    def only_reads():
        assert items == UNSORTED
        return sorted(items)

    time(lambda: sort(items) or items, only_reads)


def test_counters_results_mocks_and_connections_stay_in_step():
    database, sent, ids = sqlite3.connect(":memory:"), mock.Mock(), itertools.count()
    database.execute("create table rows (id primary key)")
    calls, results, by_id, counts, items = 0, ["heading"], {}, {"calls": 0}, list(UNSORTED)

    def call():
        nonlocal calls
        calls += 1
        counts["calls"] += 1
        database.execute("insert into rows values (?)", (calls,))
        results.append(sent())
        by_id[next(ids)] = calls
        sort(items)

    time(call)
    (rows,) = database.execute("select count(*) from rows").fetchone()
    database.close()
    assert rows == calls == counts["calls"] == len(results) - 1 == len(by_id) == sent.call_count > CALLS
    assert items == sorted(UNSORTED)


def test_what_is_moved_out_of_an_input_is_there_once():
    source, target = list(UNSORTED), []
    time(lambda: (target.extend(source), source.clear()))
    assert target == UNSORTED


def test_data_that_the_call_reads_does_not_pile_up():
    items = list(UNSORTED)
    time(lambda: items.append(0) or sum(items))
    assert items == [*UNSORTED, 0]


def test_a_private_cache_stays_warm():
    loads = mock.Mock(return_value=1)

    class Service:
        _value = None

        def get(self):
            self._value = self._value or loads()
            return self._value

    time(Service().get)
    assert loads.call_count == 1


@pytest.mark.parametrize("make", [iter, lambda items: map(str, items), lambda items: (item for item in items)])
def test_an_iterator_that_is_used_up_gets_no_time(make):
    with pytest.raises(RunnerFailed, match=r"uses up an iterator \(`data`\)"):
        time(over(list, make(UNSORTED)))


def test_a_pile_that_slows_the_call_becomes_input():
    pile = []
    held = CapturedState(Sources(__file__)).watch(lambda: pile.append(1), [])
    held.settle(lambda: pile.append(1) or True, has_a_result=False, was_called_here=False)
    for call_ns in (100, 900, 110, 400, 500):
        held.note_batch(call_ns)
    assert not held.has_input
    held.note_batch(600)
    assert held.has_input


def test_the_gate_sees_a_slowdown_that_only_unsorted_items_show(project, long_batches):
    library = "def order(items):\n    spend(10 if items == sorted(items) else {})\n    items.sort()"
    tests = """
        import lib
        SHARED = [3, 2, 1]
        def test_closure(benchmark):
            items = [3, 2, 1]
            benchmark(lambda: lib.order(items))
            assert items == [1, 2, 3]
        def test_rounds(benchmark):
            benchmark.pedantic(lambda: lib.order(SHARED), iterations=3)
    """
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": library.format(1000), "test_a.py": tests})
    project.write({"lib.py": library.format(3000)})
    result = project.against(NO_TESTS)
    assert result.code == 1
    assert {line["case"] for line in result.lines("observation")} == {
        "test_a.py::test_closure",
        "test_a.py::test_rounds",
    }
    assert min(line["elapsed_us"] for line in result.lines("observation")) > 2900
