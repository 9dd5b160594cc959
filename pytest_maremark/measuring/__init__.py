"""How a call is measured, and what the measurements allow us to say.

- `timing/` makes calls and times them, and writes each batch down as a line of a record.
- `values/` copies and compares what a call was given and what it returned, since two times compare only if both calls
  did the same work.
- `statistics/` turns the lines of a record into intervals and verdicts, and says when enough has been measured.

Both of the others use `values/`. `timing/` and `statistics/` do not import each other, so a verdict can be worked out
again from the record alone. Nothing here imports pytest or knows of git.
"""
