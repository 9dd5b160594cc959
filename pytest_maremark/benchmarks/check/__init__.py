"""Benchmarks as a kind of check: the gate times each on the parent and on the patch, and judges the difference.

`kind.py` is what the gate calls. It leads to three steps:

- Timing. `timing.py` decides which version of each benchmark runs in which trees. `timer.py` has each such pair of
  trees timed by `benchmarks/pairs/`, and writes the lines to the two records.
- Judging. `table/` turns the two records into findings, and has no effects.
- Explaining. `causes.py` lists the changes that may have made a benchmark slower or faster, and `cause_search.py`
  undoes them one at a time.
"""
