"""Keeping the garbage collector's full collections from deciding the ratio of two slow calls.

A full collection comes when the heap has grown by a quarter, and walks all of it. A call that builds many objects has
one or two, by the chance of what came before, and that moved the ratio of one pair by 25% either way. In the long run
their cost follows the number of objects that the call builds. So does the cost of the young collections, which stay on.
"""

import gc

from pytest_maremark import system

from .loop import Batch, Runner

_NEVER = 2**30
"""As the threshold of the oldest generation, this is more young collections than any batch has."""


def run_without_full_collections(runner: Runner, iterations: int) -> Batch:
    """Runs a batch during which no full collection starts. It still pays for freeing the cycles that it leaves."""
    if not gc.isenabled():
        return runner.run(iterations)
    young_threshold, middle_threshold, old_threshold = gc.get_threshold()
    gc.freeze()  # The collection after the batch then walks only what the batch has made.
    gc.set_threshold(young_threshold, middle_threshold, _NEVER)
    try:
        batch = runner.run(iterations)
        start_ns = system.Clocks.thread_ns()
        gc.collect()
        collecting_ns = system.Clocks.thread_ns() - start_ns
    finally:
        gc.set_threshold(young_threshold, middle_threshold, old_threshold)
        gc.unfreeze()
    return batch._replace(elapsed_ns=batch.elapsed_ns + collecting_ns)
