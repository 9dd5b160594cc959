"""Collecting and running checks so that they leave events, and writing those to the record of `pytest --maremark`.

A worker of the gate uses the first four files too, but sends its events to the controller.

| File | Job |
|---|---|
| `collection.py` | chooses the items: benchmarks, and one for each seed of each property |
| `uncollected.py` | explains a run that has nothing to time |
| `planning.py` | says what will run, with the hash of each check's spec |
| `running_items.py` | runs each item once, and attaches its events to its last report |
| `recorder.py` | takes the events off the reports, and writes the record |
| `timing.py` | arranges for the recorder where and when benchmarks are timed |
| `ending.py` | gives the recorder its exit status and its summary |
| `xdist_worker.py` | takes the recorder's place in a worker of pytest-xdist |
"""
