"""Under `pytest --maremark`, a difference that one process's luck could make is checked in fresh processes."""

from tests.projects import FAKE_CLOCK

TESTS = """
    import os, sys
    IS_FRESH = "MAREMARK_PADDING" in os.environ
    def against(bench, time): bench.compare({"a": lambda: spend(100), "b": lambda: spend(time)})
    def test_lucky(bench): against(bench, 100 if IS_FRESH else 106)
    def test_truly_slower(bench): against(bench, 106)
    def test_far_slower(bench): against(bench, 150)
    def test_same(bench): against(bench, 100)
    def test_runs_only_here(bench): assert not IS_FRESH; against(bench, 106)
"""


def test_only_what_fresh_processes_confirm_is_called_slower(project):
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": TESTS})
    result = project.record()
    assert result.code == 0
    assert {name: verdict for (name, _), verdict in result.verdicts().items()} == {
        "test_lucky": "equivalent",
        "test_truly_slower": "slower",
        "test_far_slower": "slower",
        "test_same": "equivalent",
        "test_runs_only_here": "inconclusive",
    }
    fresh = {line["case"].partition("::")[2] for line in result.lines("observation") if line["repetition_id"]}
    assert fresh == {"test_lucky", "test_truly_slower"}
    assert "test_runs_only_here could not be timed in a fresh process" in result.output
    assert len(result.lines("benchmark")) == 5
