"""Pure functions from records to intervals, verdicts and decisions."""
