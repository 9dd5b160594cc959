"""The metrics of the search of costs. Each finds leads in its own way, and judges the lines that they become.

`every.py` lists them, and `../leads.py` says what a metric must do.

    sends.py      queries, requests and processes, from the counts of each test's first run, with `loops.py`
    rows.py       the rows that a statement fetches once it has lost a bound
    stall.py      blocking calls and long holds on an event loop
    time.py       time, with the four files whose names begin with `time_`
    per_call.py   peak memory, and the metrics that the project defines
    imports.py    the time of an import, in fresh processes
    leak.py       memory that stays behind when a kept call is repeated
    growth.py     time on larger inputs to a kept call, which `../enlarging/` searches for
"""
