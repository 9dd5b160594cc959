from tests.lean_runs import lean_project, one_core  # noqa: F401
