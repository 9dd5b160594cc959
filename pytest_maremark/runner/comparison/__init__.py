"""What every stage of the gate works with: the two trees, their checks, and the ways to run those."""
