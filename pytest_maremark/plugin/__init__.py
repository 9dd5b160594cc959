"""The pytest plugin: its options and fixtures, and the part that it plays in each kind of pytest process.

pytest loads `entry.py` on every start. That file works out the role of the process, and imports only what it needs.

| The process is | Its code is in |
|---|---|
| plain pytest | `entry.py` alone |
| `pytest --maremark`, which writes one record | `recording/` |
| the gate's controller, which runs no test itself | `controller/` |
| a session: the user's run under the gate, or a repeat of it in a tree | `journaling/` |
| a worker, which the controller drives item by item | `worker/`, with parts of `recording/` and `journaling/` |

`modes.py` checks our flags against each other and starts the gate. `startup.py` sets up the two roles that record:
`pytest --maremark` and a worker.
"""
