import pytest

# pytester forgets the modules that a test imported, and Matplotlib does not survive a second import.
import pytest_maremark.report.history_page  # noqa: F401

from .projects import NO_TESTS, Project


@pytest.fixture
def project(pytester, monkeypatch):
    return Project.create(pytester, monkeypatch)


@pytest.fixture
def checks_alone(project):
    """For tests about benchmarks and properties, which the user's own run would only make slower."""
    project.gate_options.append(NO_TESTS)
