"""Timing benchmarks in many short-lived fresh processes.

A process's memory layout gives it a bias that no number of blocks averages out, so each group of fresh processes is
one sample. In the gate a group is a pair: one worker of the parent and one of the patch. Under `pytest --maremark` it
is a single worker, in which the implementations take turns. The timing of one benchmark in one group is a repetition.

These files run in the controller, and each uses those below it:

- `replication.py` starts one group after another, until every benchmark's stopping rule is satisfied.
- `schedule.py` says which benchmarks a group is to time, where several groups run at once.
- `repetition.py` has a group's workers run one benchmark's test, at the same time or one after the other.
- `trials.py` has those workers run batches of calls in turns, while they wait inside the test.
- `remote_runner.py` lets the measurement loop treat an implementation in a worker like a local one.
- `placement.py` holds what is known of a benchmark between its repetitions.

`batches.py` runs in the worker, and answers the requests of `trials.py` and `remote_runner.py`. `several_trees.py` is
the simpler counterpart of a repetition that the search for causes uses. It takes any number of trees.
"""
