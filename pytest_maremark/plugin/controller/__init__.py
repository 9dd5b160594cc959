"""The pytest process that the user started, as the controller of the gate. It runs no test itself.

`controlling.py` takes the process over before any conftest.py loads. Where it can, it first forks (`waiting_fork.py`).
`gate_options.py` has a function for each of the gate's three modes, and `gate_request.py` turns pytest's options into
the request that they pass to the gate.

The gate calls back into two objects. `user_run.py` starts the user's run, in that fork if there is one.
`project_plugins.py` loads those of the project's plugins that implement our hooks.
"""
