"""Properties, which run once for each seed."""
