"""Our part in a session, which is a real pytest run with the user's command. Each of its processes writes a journal.

`session.py` is the plugin that writes it. It takes the ids of tests from `item_ids.py`, the cause of a failure outside
any test from `causes.py`, and facts about the process from `closing.py`. `observing.py` tells the observer of effects
which test is running. All of that runs in the user's run too, and must change nothing there.

A repeat is a session in a tree, and needs more:

| File | Job |
|---|---|
| `prestarted.py` | starts its process before the arguments are known |
| `repeating.py` | makes it run given tests in a given order |
| `outputs.py` | keeps it from overwriting what the user's run wrote |
| `other_jobs.py` | puts back the tests that a plugin would leave to another job |
| `tracing_tests.py`, `traces.py` | note, on request, what each test runs and reads |

A worker uses `observing.py`, `outputs.py`, `other_jobs.py` and `traces.py` too.
"""
