"""The search of costs: what the project's code costs under its tests, on both trees."""
