"""What every stage of the gate works with: the two trees, their checks, and the ways to run those.

A caller of the gate makes a `Request` (`request.py`). The gate copies both trees into a `Trees` (`trees.py`), which
runs items in workers of any tree. It knows what differs (`diff.py`), how the user's command reads in a copy
(`commands.py`), how to make an overlay (`overlays.py`), and where Hypothesis's literals go (`constants.py`).
`sessions.py` runs sessions in the same trees.

After the user's run, whose results `patch_tests.py` holds, these stages are common to all kinds of check:

1. `dependencies.py` finds the changed dependency pins that matter, from the checks' imports and `source_imports.py`.
   `installing.py` gives each tree its own version, and `untested_pins.py` names those that stay untested.
2. `collecting.py` learns what each tree has to run, from sessions (`listing.py`, `other_jobs.py`) and from workers.
   It takes this shard's part (`sharding.py`), and makes a `Side` of each tree (`side.py`).
3. `tracing_pass.py` runs each benchmark and property once, and sets aside those that reach no change. It draws on
   `coverage_of_changes.py` and `surroundings.py`.

All of that makes a `Comparison` (`comparison.py`), which the gate hands to each `Kind` (`kind.py`). Several kinds use
`crossing.py` to run one tree's check on the other's code, and `undoing.py` to take one change back.
"""
