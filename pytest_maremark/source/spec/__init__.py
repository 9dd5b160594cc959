"""The spec of a project: its tests, with their helpers, fixtures and data. All else is the code under test.

A patch could hide a break by weakening the spec. This folder therefore says which files are spec, gives each check
hashes that change when the meaning of its spec does, and tells a harmless edit from one that a person must review.

| Question | Files |
|---|---|
| Which files are spec? | `layout.py`, with `asv.py`; `uncollected.py` finds benchmarks that pytest left out |
| What does a module mean? | `syntax.py`, `neutral.py` and `numbering.py` remove what cannot matter, such as comments |
| What does one check use? | `closures.py` follows names from the test, and hashes the `parts.py` that it finds |
| What does it use outside the spec? | `library.py` finds the code's own checking helpers, with `helpers.py` |
| Does an edit only ask for more? | `strengthening.py`, with `additions.py` and `decorators.py` |
| Can a spec run on other code? | `overlay.py` guards its imports and definitions |
| What else fixes a run? | `configuration.py` reads a tree's pytest settings, and `contract.py` pins two commits |

A closure reads the spec through `files.py`, which gives it each module as a table of names (`modules.py`).
`narrowing.py` cuts a class down to what one of its tests needs.

Hashes are stored in records, contracts and tickets. Any change to the text that is hashed makes those void.
"""
