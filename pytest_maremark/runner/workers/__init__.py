"""Starting pytest processes, and following them from the controller. There are two sorts of them.

A *worker* is driven item by item. `launcher.py` starts a fresh `interpreter.py`, which forks a group of workers.
Each worker connects back over a `channel.py`, and exchanges the `messages.py` with its `WorkerController` in
`controller.py`. `pool.py` runs a list of items in workers, on the driver threads of `threads.py`, and `refusals.py`
replaces the result of a confined item that was refused something. The worker's own end is in `plugin/worker/`.

A *session* runs the user's command to its end, and each of its processes writes a journal. `sessions.py` starts one in
a copy of a tree. `watchdog.py` follows it and ends it if it hangs, and `journal.py` reads what it did.

In a copy, both sorts start with the variables of `environment.py`.
"""
