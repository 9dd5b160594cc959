from tests.gate.conftest import project  # noqa: F401  # with few plugins
