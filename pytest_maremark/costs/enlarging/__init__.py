"""Making larger forms of a call's arguments, for `growth.py`."""
