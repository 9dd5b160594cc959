"""The part of the search of costs that runs inside the project's processes. It imports little, and no controller.

The folder `sends/` counts the queries, requests and commands of each test. It is all that the user's run loads.

In a session that weighs tests, `weighing.py` connects to the gate (`connections.py`) and runs each test that the gate
asks for. A request carries a *meter*: a context manager that is entered around the test's body, and whose reading goes
back to the gate. `runs.py` defines these messages, and the instruments that every meter may use. The meters are:

    first_run.py    counts sends, and the calls under each function (`profiler.py`, which fills a `profile.py`)
    stopwatch.py    times chosen functions, by the clock in `clock.py`
    holds.py        finds the line that holds an event loop longest, within the steps that `steps.py` times
    measuring.py    measures chosen functions by peak memory, or by a metric of the project's own
    keeping.py      lists the calls that run changed code, and keeps chosen ones

Apart from the profiler, a meter learns that a function starts or stops from its *span* (`spans.py`). `rewriting.py`
compiles the function anew so that it opens one.

A kept call (`kept_calls.py`) lives in a confined fork of the session (`keeper.py`), where the gate can have it made
again in *trials*. `leak_trials.py` searches for leaks, and `leak_blame.py` finds the line behind one. Both may use
`other_texts.py`. `fields.py` lets trials look inside an argument, and `bodies.py` inside a test.

`importing_alone.py` stands apart. It is a program of its own, which times one import in a fresh process.
"""
