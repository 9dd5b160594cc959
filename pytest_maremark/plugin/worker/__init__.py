"""A worker: a pytest process in a tree, which the controller drives item by item over a socket.

`serving.py` is the life of the process. It connects to the controller, sets itself up for its tree, and starts pytest
with the plugin of `conversation.py`. That plugin replaces pytest's loop. It sends what `collected.py` says about the
collection, and then answers requests until it is told to finish. `forks.py` lets a fork answer in the worker's place,
so that items can start from a clean state without another collection.

The items themselves are collected and run by the plugins of `recording/`, as under `pytest --maremark`.
"""
