"""Keeping a test's mocks of built-in functions out of our code.

A module that runs inside tests begins with `__builtins__ = REAL_BUILTINS`. Its functions then look up `len`, `id` and
the rest in that copy, so a mock neither misleads us nor counts our calls.
"""

import builtins
from typing import Any

REAL_BUILTINS: Any = dict(vars(builtins))
