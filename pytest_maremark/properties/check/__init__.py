"""Properties as a kind of check: what the controller runs for them, and how it judges the results.

`kind.py` hands these stages to the gate:

- `pool.py` writes the literals that Hypothesis draws from on both trees.
- `seeds.py` runs every seed on both trees. `false_failures.py` first deals with properties that fail only in the gate's
  setting, and `lost_coverage.py` afterwards notes the functions that a property no longer runs.
- `review.py` runs the parent's version of each edited property on the patch, and `edits.py` records the edits.
  `spec_reader.py` reads a side's spec for that.
- `predicates.py` tries the old form of any changed function that a property asserts with.
- `fixes.py` runs new properties on the parent's code.
- `examples.py` shrinks the inputs that fail.

The rest are pure functions of the two records. `table.py` gives each property its reason, `differences.py` says how
its runs on the two sides differ, and `remarks.py` puts a finding into words.
"""
