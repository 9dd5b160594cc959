import pytest

from pytest_maremark.effects import sandbox


@pytest.fixture
def compare(project):
    """A function that commits files, edits them, and runs the gate with its search of differences."""
    if sandbox.why_there_is_none():
        pytest.skip(sandbox.why_there_is_none())
    project.differences = "on"

    def run(files, edits, *options, **more):
        project.commit(files)
        for edit in edits:
            project.edit(*edit)
        return project.against(*options, **more)

    return run


def differences_in(result):
    """Returns each difference by the name of its function."""
    return {entry["function"].rpartition("::")[2]: entry for entry in result.decision["differences"]}
