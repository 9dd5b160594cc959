import pytest

from .projects import Project


@pytest.fixture
def project(pytester, monkeypatch):
    return Project.create(pytester, monkeypatch)
