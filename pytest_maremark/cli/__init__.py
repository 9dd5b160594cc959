"""The `maremark` command, and the outputs that it shares with the pytest plugin."""
