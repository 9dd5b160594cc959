"""Which values count as the same data, and how the first difference is told."""

import collections
import dataclasses
import datetime
import decimal
import math
import uuid

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from pytest_maremark.measuring.values.differences import first_difference
from pytest_maremark.measuring.values.outlines import Outliner
from pytest_maremark.measuring.values.public_data import Reader


def outline(value, tree="/tree"):
    return Outliner(Reader(tree, is_result=True)).add("result", value).outline


def difference(before, after):
    return first_difference([outline(before)], [outline(after)], may_lose_parts=False)


def thing(name="Thing", **attributes):
    made = type(name, (), {"size": property(lambda self: self._size)})()
    vars(made).update(attributes)
    return made


@dataclasses.dataclass(slots=True)
class Point:
    x: float
    y: float


def changed_at(values, index, value):
    values = values.copy()
    values[index] = value
    return values


def cyclic(value):
    own = [value]
    own.append(own)
    return own


FLOATS = [math.sin(n) for n in range(5000)]
ROWS = [{"id": n, "name": f"row {n}", "score": n / 3} for n in range(500)]
ARRAY = np.arange(40_000.0).reshape(200, 200)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (0.1 + 0.2, 0.3),
        (1e-17, -2e-17),
        (math.nan, np.float64("nan")),
        (FLOATS, [one * (1 + 1e-13) for one in FLOATS]),
        (FLOATS, np.array(FLOATS)),
        (list(range(100)), np.arange(100)),
        (np.array(FLOATS, "float32"), np.array(FLOATS, "float32") * np.float32(3) / np.float32(3)),
        ({"a": 1, "b": 2}, collections.OrderedDict(b=2, a=1)),
        ({8, 0}, frozenset([0, 8])),
        ([1, 2], (1, 2)),
        (thing(total=1, _cache={}), thing(total=1, _cache={1: 2}, added=3)),
        (Point(0.3, 1), Point(0.1 + 0.2, 1)),
        ([ROWS[0]] * 20, [dict(ROWS[0]) for _ in range(20)]),
        (cyclic(1), cyclic(1)),
        (repr(object()), repr(thing).replace("function thing", "object object")),
    ],
    ids=range(15),
)
def test_the_same_data(before, after):
    assert difference(before, after) == ""


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (1.0, 1.000001, "result was 1.0, and is 1.000001"),
        (10**30, 10**30 + 1, "result was"),
        (1, True, "result was 1, and is True"),
        (math.inf, math.nan, "result was inf, and is nan"),
        ([1, 2], [2, 1], "result[0] was 1, and is 2"),
        (list(range(99)), list(range(98)), "result was 99 items, and is 98 items"),
        (FLOATS, changed_at(FLOATS, 4000, FLOATS[4000] + 1e-5), "result[3756:4069] differs"),
        (ARRAY, changed_at(ARRAY, (150, 3), 0), "result[30000:32500] differs"),
        (ARRAY, ARRAY.reshape(100, 400), "result was shape (200, 200)"),
        (ROWS, changed_at(ROWS, 400, {**ROWS[400], "name": "row 4o0"}), "result[*]['name'] differs"),
        ({"a": 1}, {"b": 1}, "result.keys() was 'a', and is 'b'"),
        (thing(total=1), thing(total=2), "result.total was 1, and is 2"),
        (thing(total=1, _size=1), thing(total=1, _size=2), "result.size was 1, and is 2"),
        (thing(_hidden=1), thing(_hidden=2), "result._hidden was 1, and is 2"),
        (thing(total=1, lost=2), thing(total=1), "Thing.lost is gone"),
        (thing("Add", left=1), thing("Sub", left=1), "result was Add, and is Sub"),
        (decimal.Decimal("1.5"), decimal.Decimal("1.6"), "result was Decimal('1.5')"),
        (datetime.date(2020, 1, 1), datetime.date(2020, 1, 2), "result was datetime.date(2020, 1, 1)"),
        ("x" * 500 + "a", "x" * 500 + "b", "result differs"),
    ],
    ids=range(19),
)
def test_other_data(before, after, said):
    assert difference(before, after).startswith(said)


def test_what_a_tree_does_not_repeat_is_left_out_and_the_rest_is_not():
    def outlines(total):
        return [outline([{"id": uuid.uuid4(), "total": total + n} for n in range(50)]) for _ in range(8)]

    assert first_difference(outlines(1), outlines(1)) == ""
    assert first_difference(outlines(1), outlines(2)) == "result[0]['total'] was 1, and is 2"


def test_a_list_in_no_steady_order_is_compared_by_its_items():
    def outlines(words):
        return [outline(words[turn:] + words[:turn]) for turn in range(3)]

    words = [f"word{n}" for n in range(30)]
    assert first_difference(outlines(words), outlines(words[::-1])) == ""
    assert first_difference(outlines(words), outlines([*words[1:], "wordx"])) == "result sorted differs"


def test_a_path_stands_for_its_content_wherever_its_tree_lies(tmp_path):
    def of(tree, text):
        (tmp_path / tree).mkdir()
        (tmp_path / tree / "words.txt").write_text(text)
        return [outline(tmp_path / tree / "words.txt", str(tmp_path / tree))]

    first = of("a", "one")
    assert first_difference(first, of("b", "one")) == ""
    assert "holds 3 bytes, and is" in first_difference(first, of("c", "other"))


def test_an_iterator_is_not_spent_and_a_deep_or_dense_graph_ends():
    numbers, deep, nodes = iter([1, 2]), [], [thing() for _ in range(30)]
    for _ in range(5000):
        deep = [deep]
    for node in nodes:
        node.neighbours = nodes[:]
    assert len(outline([numbers, deep, nodes])) < 500
    assert list(numbers) == [1, 2]


DATA = st.recursive(
    st.none() | st.integers() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=12) | st.dictionaries(st.text(), inner),
)


@given(DATA, DATA)
def test_exact_data_is_the_same_only_if_it_is_equal(before, after):
    assert difference(before, before) == ""
    assert bool(difference(before, after)) == (before != after)


def test_a_sparse_matrix_is_its_entries():
    matrix = scipy.sparse.csr_matrix(np.diag([1.0, 0, 3]))
    assert not difference(matrix, scipy.sparse.coo_matrix(([3.0, 0.5, 0.5, 0], ([2, 0, 0, 1], [2, 0, 0, 1]))))
    assert difference(matrix, matrix * 2)
    assert difference(matrix, matrix[::-1])


class Row:
    def __init__(self, numbers):
        self.numbers = numbers

    def __len__(self):
        return len(self.numbers)

    def __iter__(self):
        return (Row([number]) for number in self.numbers)


@pytest.mark.parametrize("make", [collections.UserString, Row])
def test_a_value_whose_items_never_end_leaves_room_for_what_follows(make):
    assert Outliner(Reader("/tree"), 1000).add("value", make("ab")).room > 900
    assert difference(make("ab"), make("ac"))


def test_private_attributes_are_read_only_in_an_object_that_is_known_to_be_the_tests_own():
    class Holder:
        def __init__(self):
            self.shown, self._hidden = 1, 2

    readers = (Reader("\0"), Reader("\0", is_test_code=lambda _: False), Reader("\0", is_test_code=lambda _: True))
    assert ["_hidden" in reader.read(Holder()).values for reader in readers] == [False, False, True]
