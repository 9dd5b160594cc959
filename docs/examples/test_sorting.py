"""Where merge sort overtakes insertion sort: an oracle, Hypothesis examples, a crossover and throughput."""

import pytest
from hypothesis import strategies as st

from pytest_maremark import Workload


def insertion_sort(items):
    for end in range(1, len(items)):
        item, place = items[end], end
        while place and items[place - 1] > item:
            items[place] = items[place - 1]
            place -= 1
        items[place] = item
    return items


def merge_sort(items):
    if len(items) < 2:
        return items
    middle = len(items) // 2
    left, right = merge_sort(items[:middle]), merge_sort(items[middle:])
    merged = []
    while left and right:
        merged.append((left if left[-1] > right[-1] else right).pop())
    return left + right + merged[::-1]


@pytest.mark.parametrize("n", [8, 32, 256, 1024])
def test_sort(bench, n):
    bench.compare(
        {"insertion": insertion_sort, "merge": merge_sort},
        Workload(materialize=lambda rng: rng.random(n).tolist(), clone=list),
        oracle=sorted,
        examples=st.tuples(st.lists(st.integers())),
        work=(n, "items"),
    )


def test_sort_over_datasets(bench):
    """Insertion sort's time depends on the order that it is given, so the interval covers six orders."""
    lists = Workload(materialize=lambda rng: rng.random(200).tolist(), clone=list, datasets=6)
    bench.compare({"insertion": insertion_sort, "merge": merge_sort}, lists, oracle=sorted)
