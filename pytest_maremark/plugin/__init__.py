"""The pytest plugin. `entry` is always loaded; it loads the rest when that is asked for."""
