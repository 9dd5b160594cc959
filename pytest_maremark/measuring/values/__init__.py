"""The values that a call is given and gives back: how they are made, copied and compared.

Within one process, the values themselves are at hand:

- `workload.py` has `Workload`, with which a user says how an argument is made and set up.
- `plain_data.py` copies built-in containers and arrays, and tells whether a call has changed them.
- `lazy.py` drains a result whose work is done only when it is read.
- `equality.py` says where the results of two implementations differ.
- `reductions.py` yields the smaller values to try when an input is shrunk.

The parent and the patch run in different processes and with different code, so they can exchange only summaries:

1. `work.py` finds a timed call's inputs and its result.
2. `public_data.py` reads each value as one of the forms in `data_forms.py`, and an object through `attributes.py`.
3. `outlines.py` walks those forms and builds an *outline*, whose parts are summed up by `columns.py`.
4. `differences.py` compares the outlines of both sides, and passes over whatever is a matter of chance.
"""
