"""Benchmarks, from the call in a test to the gate's verdict on its time.

A test asks for a benchmark through `fixture/`, which has `bench`, or through `compat/`, which serves suites that were
written for pytest-benchmark, CodSpeed or asv. A benchmark has one or more implementations (`implementations.py`), of
which the first is the baseline. These folders then work in the process that runs the test:

    inputs/     makes the arguments, and keeps what one call does to its input from reaching the next call
    study/      validates each implementation, and makes a runner of each that is right
    tuning/     searches a space of candidates for `bench.tune`, and confirms its choice on fresh data

A runner times one batch of calls. The loop in `measuring/timing/loop.py` asks any list of runners for batches in
turns, so it serves functions in this process, candidates of a tuning and functions in other processes alike.

A process's memory layout can favour one implementation or one side, so a single process often cannot settle a verdict:

    pairs/      times a benchmark in many groups of fresh workers. The loop runs in the controller, and each worker
                stops inside its test and runs the batches that it is asked for
    check/      is the gate's kind of check for benchmarks. It has `pairs/` time those that the patch can affect,
                judges each against the parent, and finds the change that caused a difference
"""
