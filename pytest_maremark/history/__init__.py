"""`--maremark-history`: which of many commits slowed a benchmark, raised a cost or broke a check.

A history measures nothing itself. It runs the gate between chosen commits, with the newest commit's spec on both sides.

    commits.py     reads the range of commits from git. Everything else names a commit by its index in that range
    survey.py      compares the two ends, starts a search for whatever moved or broke, and collects the results
    search.py      holds the searches. Each yields a `Question` for a run of the gate, and is sent back a `Reading`
    gate_runs.py   answers a question by running the gate, or from the stored records of an earlier run
    readings.py    defines questions, and reads what a search needs out of a run's records and decision

The result is the `History` of `record/history.py`, which `report/history.py` and `report/history_page.py` show.
"""
