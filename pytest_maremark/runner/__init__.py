"""The machinery for running checks, which every kind of check shares.

- `items/` runs inside a pytest process. It knows what kind of check an item is, and describes how the item ended.
- `workers/` starts pytest processes and follows them: workers, which the controller drives item by item, and
  sessions, which run the user's command and write a journal.
- `comparison/` builds on `workers/` to run things in the parent's and the patch's trees. It also has the stages of the
  gate that come before any kind of check is judged.
- `console.py` prints results and progress.

This file imports nothing, since `items/hookspecs.py` is loaded by every pytest run, even if the plugin is unused.
"""
