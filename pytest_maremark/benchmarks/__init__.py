"""Inputs, oracles and the one measurement loop."""
