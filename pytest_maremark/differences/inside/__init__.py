"""The part of the search of differences that runs inside the project's processes.

In a session, `recording.py` has the meters that follow a test. `cutting.py` makes a script of a statement and those
that lead up to it, `direct_calls.py` makes one of a single call, and `writing.py` turns a value back into source.

In a sandboxed fork, `running.py` has the trials that run scripts, under the tracer of `tracing.py`. `describing.py` has
those that tell the gate more about one script. `set_order.py` varies the order of sets there. `messages.py` has what
all of them send.
"""
