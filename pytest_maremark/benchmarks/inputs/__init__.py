"""The input of a benchmark, and how it is kept the same for every call.

A function that sorts a list in place would find it sorted from the second call on. Input reaches a function in two
ways, and each has its remedy.

An argument is copied. `arguments.py` makes the arguments of one dataset, and knows which of them each call needs a copy
of. `objects.py` finds the ordinary objects among them that a call changes, since those need a deep copy.

Captured input, such as a variable of a closure, cannot be replaced by a copy, so it is put back in place.
`discovery.py` finds the values that a function captures, and `captured.py` decides which of them are input.
`snapshots.py` saves a value as a list of parts, one or two for each object in it. `parts.py` says what a part must
do, and `plain_parts.py` and `library_parts.py` have one for each kind of object.
"""
