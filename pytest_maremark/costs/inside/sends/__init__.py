"""Counting what the project's code *sends*: queries, requests and commands. The user's run and later sessions share it.

`counting.py` attaches hooks to each library as the project imports it (`library_hooks.py`). The hooks are in
`queries.py` for SQL, `stores.py` for Redis and MongoDB, `requests.py` and `processes.py`. Each describes a send by its
*shape*, which has no values, and by its *key*, which is a digest of what it looks up (`keys.py`, `sql.py`).

`tally.py` counts the sends of one test. It asks `senders.py` which line of the project sent each, and whether that
holds up an event loop, and asks `lazy_loads.py` whether a mapper was loading an attribute. `records.py` has the
results. `uncounted.py` notes the connections that are made through any other library.
"""
