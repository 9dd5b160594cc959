"""Ordinary tests, which are those that are neither benchmarks nor properties.

The user's run has already run them on the patch, so this folder only follows up what that run leaves open. `kind.py`
hands these stages to the gate:

- `absences.py` asks the parent about tests that the patch's side skips or lacks.
- `failures.py` asks the parent about tests that failed. `repeater.py` then runs them again on both trees, in the two
  ways of `ways.py`, for as long as `repeats.py` says that there is more to learn. `watching.py` makes sure that the
  gate's own watching is not the cause.
- `edited.py` runs new and edited tests on the other tree's code.
- `whole_session.py` asks about a run that fails although no test does.
- `culprits.py` and `breaking_bumps.py` name the earlier test or the bump that is behind a failure.

`table.py` turns the lines that they write into findings. It and `repeats.py` are pure functions of the two records.
"""
