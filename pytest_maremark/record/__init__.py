"""What a run writes down: events, protocols, the environment, and JSON Lines in and out."""
