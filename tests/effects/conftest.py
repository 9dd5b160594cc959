import pytest

from pytest_maremark.effects import supervisor

NO_SUPERVISOR = "this system has no seccomp supervisor"


@pytest.fixture(params=["the system", "audit hooks"])
def means(request, monkeypatch):
    """By which runs are confined. A library that does not load takes seccomp away, as on Alpine."""
    if request.param == "audit hooks":
        folder = request.getfixturevalue("tmp_path_factory").mktemp("libraries")
        (folder / "libseccomp.so.2").touch()
        monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
        monkeypatch.setattr(supervisor, "is_available", lambda: False)
    elif not supervisor.is_available():
        pytest.skip(NO_SUPERVISOR)
    return request.param
