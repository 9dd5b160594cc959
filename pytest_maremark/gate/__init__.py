"""The gate, which judges a patch against its parent. No file here imports pytest.

A run has two halves. The first runs checks, and writes what happens to two records, one for each side:

- `compare.py` is the way in. `deadline.py` interrupts the run when its time is up, and `records.py` sees to it that
  both records are closed however it ends.
- `preparing.py` copies and builds both trees. In a history, `newest_spec.py` gives each of them the same spec.
- `user_run.py` runs plain pytest in the user's checkout.
- `stages.py` does the rest, and gives each kind of check that `kinds.py` lists its turn in each stage. `dropped.py`
  and `effects.py` are the stages that belong to no kind.

The second half works out the decision from those records alone, so that anyone can do it again:

- `scoring.py` reads the files, and `scorer.py` is the pure function that decides.
- `completeness.py` says whether the records can be scored at all.
- Each kind judges its own checks, and `suite.py` judges what belongs to no check.
- `changes.py` says which checks ran each change, and `suspects.py` which changes may be behind a finding.
- `tickets.py` says what a person can sign, and whether the signed tickets cover the decision.
"""
