"""Properties: seeding, witnesses, constants, and Hypothesis's private names."""
