"""Validating the implementations of one benchmark, and making something that can be timed of each right one.

`study.py` leads. For each dataset, its `Study` makes the inputs and has every implementation examined on them:

    calling.py          makes one untimed call, and notes its outcome and what it did to its arguments
    oracles.py          compares the outcomes with a reference or with each other, and describes each fault
    first_calls.py      examines the first dataset, which also shows the objects that each call needs a copy of
    shrinking.py        seeks a smaller input with the same fault, among `reductions.py` or Hypothesis's examples
    validation_lines.py turns the findings into lines of the record

A valid implementation then gets a runner, which times batches of its calls: in this process (`runners.py`), or in a
subprocess (`isolated_runner.py`). `in_process.py` has the measurement loop time the runners of one benchmark against
each other. `awaiting.py` runs the coroutines of async implementations, for untimed and timed calls alike.
"""
