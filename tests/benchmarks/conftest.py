from tests.gate.conftest import hangs  # noqa: F401
from tests.shortcuts import project, real_starts, short_windows  # noqa: F401
