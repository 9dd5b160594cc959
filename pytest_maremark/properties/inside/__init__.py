"""The part of properties that runs inside pytest, where it makes one seed draw one set of inputs.

- `seeding.py` wraps the call of a property. It seeds every generator, and prepares the `Workload` fixtures.
- `hypothesis_private.py` makes Hypothesis use that seed, and notes what it draws. It holds every private name.
- `constants.py` makes and stores the fixed pool of literals that Hypothesis draws from, and `pool.py` finds the pool
  of one pytest run.
- `assertions.py` notes which assertions of the spec run.
- `results.py` turns all that into lines for the record, and `examples.py` turns a shrunk failure into text.
- `first_seed.py` stands apart. It serves the user's run, and only gives Hypothesis a seed there.

Hypothesis is slow to import, so the two files that need it, `hypothesis_private.py` and `constants.py`, are imported
only inside functions.
"""
