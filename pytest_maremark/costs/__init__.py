"""The search of costs: what the project's code costs under its ordinary tests, on the parent and on the patch.

The search counts first, and measures closely only where a count or a first reading has moved. `search.py` takes these
steps in order:

    aim       the patch's edits become the functions to weigh, which are called targets         (`aiming.py`)
    count     the user's run notes for each test the changed lines that run, and what it sends  (`counts.py`)
    choose    a pure function of those counts picks tests                                       (`choosing.py`)
    compare   each chosen test runs once on each tree, under a profiler                         (`comparing.py`)
    search    each metric turns what rose into leads; two first call the code with new inputs   (`metrics/`)
    confirm   fresh pairs of runs bear a lead out, or drop it                                   (`confirming.py`)
    blame     the changed function that holds the rise is named                                 (`blaming.py`)
    account   each changed function gets, for each metric, what was done or why nothing was     (`account.py`)

Effort is counted in tests, calls and trials, so a busy machine takes longer and finds the same. `thresholds.py` has
every such number, and every limit. `table.py` scores the record's lines, and is all that the scorer needs.

`sessions.py` drives the two pytest sessions in which tests run again. The code that runs in those, or in the user's
run, lies in `inside/`. `keeping.py` has both sessions fork at chosen calls, and `enlarging/` makes larger inputs for
those calls. `more_rows.py` counts a test's queries in such a fork, after it has enlarged the database there.

Three terms recur. An *entry point* is a function of the project that a test calls itself. A *meter* is an object that
is sent to a session, measures one run of a test there, and yields a *reading*. A *lead* is a cost that a first reading
shows to differ, and that has yet to be confirmed.
"""
