"""The search of costs: what the project's code costs under its ordinary tests, on the parent and on the patch.

It counts first, and then looks closer. `search.py` takes these steps in order:

    count     the user's run notes for each test the changed lines that run, and what it sends  (`counts.py`)
    choose    a pure function of those counts picks tests                                       (`choosing.py`)
    compare   each of them runs once on each tree, under a profiler                             (`comparing.py`)
    look      each metric turns what rose into leads; two first call the code with new inputs   (`metrics/`)
    confirm   fresh pairs of runs bear a lead out, or drop it                                   (`confirming.py`)
    blame     the changed function that holds the rise is named                                 (`blaming.py`)
    account   each changed function gets, for each metric, what was done or why nothing was     (`account.py`)

Effort is counted in tests, calls and trials, so a busy machine takes longer and finds the same. `thresholds.py` has
every such number, and every limit. `table.py` scores the record's lines, and is all that the scorer needs.

`sessions.py` drives the two pytest sessions in which tests run again. What runs in those, or in the user's own run,
lies in `inside/`. `keeping.py` has both sessions fork at chosen calls, and `enlarging/` makes larger inputs for them.
"""
