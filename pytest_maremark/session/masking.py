"""Keeping what came from the environment out of the text that is stored."""

import os

_SHORTEST_SECRET = 8
"""A shorter value, such as `true` or `8080`, would be found in any text."""


def masked(text: str) -> str:
    """No name tells whether a variable is secret, so every value is masked that is not a path of this machine."""
    found = {
        value: name
        for name, value in os.environ.items()
        if len(value) >= _SHORTEST_SECRET and value in text and not name.startswith("PYTEST_")
    }
    for value in sorted(found, key=len, reverse=True):
        if not (os.path.isabs(value) and os.path.exists(value)):
            text = text.replace(value, f"<${found[value]}>")
    return text
