"""Decides which runs of the project's code may have effects, and confines the others.

A test is safe because its fixtures and mocks are in step with its own tree's code. Nothing else is known to be safe.
So there are three kinds of run:

    the user's run      does whatever plain pytest does
    in step             a tree's own tests on its own code, in a copy; it may use its database and local servers
    confined            anything else; it can write, connect to and signal only what belongs to it

In the controller, every run begins in `runs.py`, which decides its kind and issues a permit (`permits.py`). The run's
process hands that permit to `entering.py` before it imports any of the project. `program.py` does that for a process
that runs a plain Python program.

Linux confines a process where it can. `kernel.py` installs a seccomp filter (`seccomp.py`) that stops each call listed
in `system_calls.py`. In the controller, `supervisor.py` then allows or refuses the call: it reads the arguments with
`stopped_calls.py`, and asks `servers.py` about addresses. On other systems, `guard.py` does the job with audit hooks.
Both ask `boundary.py` which files belong to the run. `sandbox.py` is a stricter form of confinement for a fork of a
running test, which must also give up the files and sockets that it has inherited. Without seccomp it uses `sealing.py`.

`observer.py` refuses nothing. It notes what a run does outside its tree, and saves each file of the user's run before
another run overwrites it. The observer and the guard both interpret audit events with `actions.py` and
`bound_sockets.py`. Refusals and observations go to the run's log (`notes.py`), which the controller reads.
"""
