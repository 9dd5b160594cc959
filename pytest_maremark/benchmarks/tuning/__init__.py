"""Searching a space of candidates through the one loop, and confirming the choice."""
