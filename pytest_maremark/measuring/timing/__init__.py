"""Making calls and timing them. The results are lines of a record, and are judged elsewhere.

`loop.py` is the one measurement loop. It asks each `Runner` for batches of calls in a balanced order, and does not know
whether a runner is a function in this process, one in another process, or a tuning candidate. A benchmark offers its
runners through the `Subject` of `subject.py`. A runner in this process builds its timed region with `timer.py`.

Before the timing, these find out how a call may be timed:

- `probing.py`: whether it waits, uses other cores or touches files;
- `setups.py`: whether a costly setup before each call can be left out.

These keep the times steady:

- `seeds.py` gives both sides the same random choices, and `heap.py` varies the memory layout;
- `full_collections.py` keeps the garbage collector's luck out of slow calls;
- `streams.py` keeps the standard streams open, whatever a call does to them.

These measure something beside the median time:

- `rare_costs.py`: calls that are slow only now and then;
- `yardsticks.py`: the machine's speed and a call's lines of Python, for runs that are not paired;
- `profiling.py`: who calls whom;
- `metric.py`: other costs of one call, such as its peak memory.

`subprocesses.py` runs a program or a function in a subprocess, and `outcomes.py` describes how a call ended.
"""
