"""Keeping the garbage collector's full collections from deciding the ratio of two slow calls.

A full collection comes when the heap has grown by a quarter, and walks all of it. A call that builds many objects
meets one or two by the chance of what came before, which moved the ratio of one pair by 25% either way. In the long
run their cost follows the number of objects that the call builds, as that of the young collections does, which stay.
"""

import gc

from pytest_maremark import system

from .loop import Batch, Runner

_NEVER = 2**30
"""Young collections until a full one."""


def run_without_full_collections(runner: Runner, iterations: int) -> Batch:
    """The batch still pays for freeing the cycles that it leaves behind."""
    if not gc.isenabled():
        return runner.run(iterations)
    thresholds = gc.get_threshold()
    gc.freeze()  # so that the last collection walks only what the batch has made
    gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        batch = runner.run(iterations)
        began = system.Clocks.thread_ns()
        gc.collect()
        collecting_ns = system.Clocks.thread_ns() - began
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
    return batch._replace(elapsed_ns=batch.elapsed_ns + collecting_ns)
