"""What a patch changes, what a check runs, and whether the one can affect the other.

The gate skips a benchmark or a property only on proof that it reaches no change. The proof takes three steps.

1. `units.py` cuts a module into units: functions, classes, imports and other statements. `changes.py` compares the
   units of the two trees, and gives an `Edit` for each file and each name that differs.
2. `tracing.py` runs inside a process of the patch, and notes in a `Trace` what each check calls, imports and opens.
   With `sharing.py`, it also notes whether two copies of the check could get in each other's way.
3. `proof.py` puts edits and traces together, and says which changes each check may have reached. `importing.py` tells
   it which edits take effect as soon as their module is imported.

The other files use units and edits for related questions. `index.py` reads a tree's units and follows names between
them. `spec_changes.py`, with `assertions.py`, says which tests differ only in what they assert, and so are safe on the
other side's code. `digests.py` lets two separate records tell that a benchmark's code is the same. `undoing.py` takes
one edit back, to see whether it is the cause of a finding.
"""
