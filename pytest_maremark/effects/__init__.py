"""Which runs of the project's code may have effects.

A test is safe because its fixtures and mocks are in step with its own tree's code. Nothing else is known to be safe.
So there are three kinds of run:

    the user's own      does whatever plain pytest does
    in step             a tree's own tests on its own code, in a copy; it may use its database and local servers
    confined            anything else; it can write, connect to and signal only what is its own

In the controller, every run begins in `runs.py`, which decides its kind and issues a permit (`permits.py`). The run's
process hands that permit to `entering.py` before it imports any of the project.

A confined process is held by the system where that can be had: `kernel.py` installs the filters, and `supervisor.py`
answers for them from the controller. Elsewhere `guard.py` does the job with audit hooks. Both ask `boundary.py` what
is the run's own. `sandbox.py` is the stricter form for a fork of a running test, which must give up what it holds.

`observer.py` changes nothing. It notes what a run does outside its tree, and saves each file of the user's run before
another run overwrites it. Both it and the guard read audit events through `actions.py`. Refusals and observations go
to the run's log (`notes.py`), which the controller reads.
"""
