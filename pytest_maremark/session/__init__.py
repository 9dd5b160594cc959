"""The code that runs inside a real pytest session. It imports only the standard library, so no test can notice it.

The gate describes a session in a job (`job.py`). Each process of the session answers with a journal (`entries.py`),
whose texts may need masking (`masking.py`, `spellings.py`).

`watch.py` notes which of the patch's changes each test runs or reads. It counts the calls of changed functions with
`monitoring.py` from Python 3.12, and before that with `probes.py` and `probe_compiler.py`. Where all the code that is
called is wanted, and not only the changed code, `calls.py` lists it. `places.py` tells whose code led to a call, and
`statements.py` which statement a frame is running. `importing.py` acts on a library once the project has imported it,
`like_importlib_bootstrap.py` holds the wrappers that stand between the project and such a library, and `listening.py`
puts them in place. `codes.py` reads sources, code objects and modules for all of them. `silent_calls.py` adds the audit
events that Python lacks.

Most of this runs in the middle of the user's tests, so it keeps to three rules:

- It raises nothing into a test. Each way in passes through a barrier (`faults.py`, `origins.py`).
- It calls nothing that a test may have mocked. See `unmocked.py`, and the classes that are named `_Real`.
- Its hooks make few and shallow calls. They run very often, and sometimes at the very end of the stack.
"""
