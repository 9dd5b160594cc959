"""A slow call that shares a core runs without full garbage collections."""

import gc
import weakref
from types import SimpleNamespace

from pytest_maremark.measuring.timing.full_collections import run_without_full_collections
from pytest_maremark.measuring.timing.loop import Batch


class Node:
    def __init__(self):
        self.itself = self


def test_full_collections_are_held_off_and_the_batchs_cycles_are_freed_after_it():
    thresholds = gc.get_threshold()
    seen = SimpleNamespace()

    def run(iterations):
        seen.thresholds = gc.get_threshold()
        seen.cycle = weakref.ref(Node())
        return Batch(1000)

    batch = run_without_full_collections(SimpleNamespace(run=run), 1)
    assert seen.thresholds[:2] == thresholds[:2]
    assert seen.thresholds[2] > 10**6
    assert seen.cycle() is None
    assert batch.elapsed_ns >= 1000
    assert gc.get_threshold() == thresholds
