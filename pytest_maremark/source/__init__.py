"""The source of the project under test: its two versions, which part is spec, and what the patch changes.

- `trees/` makes a private copy of each side, builds it, pins the project's imports to it, and finds the dependencies
  that the sides pin differently.
- `spec/` tells the spec (the tests with their helpers and data) from the code, and hashes it. It also prepares an
  overlay, in which one tree's code runs under the other's spec.
- `reach/` works out what the patch changes, what a check runs or reads, and whether a change can affect that check.

The runner and the gate use these answers to decide what to run, and in which tree.
"""
