"""What a patch changes, what a check runs, and whether the one can affect the other."""
