"""What a call costs beside its time. Each metric is one file."""
