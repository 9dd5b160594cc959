"""Keeps a test's mocks of built-in functions out of our code.

A module that runs inside tests begins with `__builtins__ = REAL_BUILTINS`. Its functions then look up `len`, `id` and
the rest in that copy, so a mock neither misleads us nor counts our calls. The line must come before the functions are
defined, since a function takes its built-ins from its module when it is made.
"""

import builtins
from typing import Any

REAL_BUILTINS: Any = dict(vars(builtins))
"""A copy of the built-ins, made before any test has run."""
