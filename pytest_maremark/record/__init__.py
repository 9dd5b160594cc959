"""Every stored format, each with its one reader and its one writer.

A run writes a record, which is a file of JSON lines. Every verdict and report is worked out from records alone.

    events/            defines the types of line, and `schema.py` prints their JSON Schema
    protocol.py        has the version marks, and says how long to measure
    environment.py     describes where a run took place
    recording.py       writes one record, from its header to its summary, through a sink of `sinks.py`
    reader.py          reads a file into a `Record` of `contents.py`
    sides.py           arranges a `Record` as one side of the gate, for the scorer

Records are often uploaded, so every line passes through `storing.py` on its way to a file, which takes the tests'
values out of it. `public.py` decides which texts may stay. For that it searches the tracked files with `corpus.py`, and
knows the words of software from `vocabulary.py`. `text.py` turns users' values into texts of a bounded length.

The other formats are single documents.

    decision.py        defines contracts, decisions and tickets; `reasons.py` is the table of a decision's reasons
    history.py         defines the result of a search through many commits
    documents.py       reads and writes all of those, with `yaml_reader.py` for the ones that people edit
    policy.py          defines and loads the policy that a tuning ends in
    small_files.py     has what the readers of documents and of policies share

This file imports nothing, because the user's run loads `text.py` and must not load msgspec.
"""
