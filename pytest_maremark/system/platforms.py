"""Which operating system this is.

Code that uses a name which other systems lack compares `sys.platform` itself, because mypy understands only that form.
"""

import sys

LINUX = sys.platform == "linux"

CAN_FORK = LINUX
"""Whether a fork may go on running Python. macOS has `fork` too, but its system libraries do not survive it."""
