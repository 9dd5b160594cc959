"""Many commits, through the gate."""
