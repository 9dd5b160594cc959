"""The table that judges each benchmark: every implementation against itself on the parent.

All of it is a pure function of the two records.

- `findings.py` goes through the benchmarks, and adds causes and a command to their findings.
- `rows.py` holds the rows of the table for one benchmark: it is removed, skipped, wrong, new, comparable, and so on.
- `times.py` makes the findings about time, for an implementation that can be compared.
- `compared.py` gathers what the two records say about one benchmark, which those two files read.
- `completeness.py` says which lines a record lacks, or has twice.
"""
