"""What the plugin knows about pytest's items, and does with them, inside a pytest process.

For a run that records benchmarks and properties, in a worker or under `--maremark`:

- `context.py` holds the run's command, settings and tree.
- `kinds.py` tells benchmarks and properties from ordinary tests. `references.py` finds those that only a test's code
  gives away, and `metrics.py` chooses a benchmark's metrics.
- `attempts.py` gathers what is learnt in one run of one item, and `replay.py` makes the command that repeats it.

For a session, `outcomes.py` turns pytest's reports of a test into an entry of the journal.

Both describe a failure with `failures.py`, classify it with `witness.py`, and name items with `naming.py`. Our own
hooks are in `hookspecs.py`, and every use of a private name of pytest is in `pytest_private.py`. The user's run loads
these files and `outcomes.py`, so they import no library that plain pytest would not, and this file imports nothing.
"""
