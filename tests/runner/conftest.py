from tests.shortcuts import project, real_starts, short_windows  # noqa: F401
