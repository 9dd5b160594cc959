"""`--maremark-history`, with a fake clock. `test_survey.py` has a longer history."""

import pytest

from pytest_maremark.errors import MaremarkError
from pytest_maremark.history.commits import read_commit_range
from tests.projects import FAKE_CLOCK, FEWEST_REPEATS, cli

pytestmark = pytest.mark.usefixtures("lean_project", "one_core")

TESTS = """
    import lib
    from lib import late
    def test_work(bench): bench(lib.work)
    def test_late(bench): bench(late)
    def test_answer(): assert lib.ANSWER == 42
"""


def library(time, answer=42, late=True):
    return f"ANSWER = {answer}\ndef work(): spend({time})\n" + (f"def late(): spend({time / 2})\n" if late else "")


def test_steps_breaks_and_commits_that_cannot_run(project, long_batches):
    old = project.commit({"lib.py": library(100, late=False)})
    unreadable = project.commit({"lib.py": "def ("})
    project.git("tag", "v1")
    newest_files = {"lib.py": library(1000, answer=41), "conftest.py": FAKE_CLOCK, "test_a.py": TESTS}
    slower_and_wrong = project.commit(newest_files, "Do more")
    state = project.untouched_state()

    result = project.history(f"{old}..HEAD", FEWEST_REPEATS)
    found = result.decision
    assert result.code == 1
    (step,) = found["steps"]
    assert (step["id"], step["commit"], step["subject"]) == ("test_a.py::test_work", slower_and_wrong, "Do more")
    assert step["ratio"] == pytest.approx(10, rel=0.01)
    assert step["causes"][0]["function"] == "lib.py::work"
    (broken,) = found["breaks"]
    assert (broken["id"], broken["commit"], broken["since"]) == ("test_a.py::test_answer", slower_and_wrong, old)
    assert [skipped["commit"] for skipped in found["skipped"]] == [unreadable]
    first_commits = {total["id"]: total["since"] for total in found["totals"]}
    assert first_commits == {"test_a.py::test_work": None, "test_a.py::test_late": slower_and_wrong}
    assert (project.untouched_state(), project.leftovers()) == (state, [])

    again = project.history(f"{old}..HEAD", FEWEST_REPEATS)
    assert (again.decision, "comparing" in again.output) == (found, False)
    page = cli("report", result.record, "-").output
    assert all(text in page for text in ("<svg", ">v1<", "Do more", unreadable[:8]))


def test_a_break_is_found_by_pythons_that_start_afresh(project, real_starts):
    old = project.commit({"lib.py": "ANSWER = 42", "test_a.py": "import lib\ndef test_a(): assert lib.ANSWER == 42"})
    wrong = project.commit({"lib.py": "ANSWER = 41"})

    result = project.history(f"{old}..HEAD", FEWEST_REPEATS, "--maremark-explain=off")

    (broken,) = result.decision["breaks"]
    assert (result.code, broken["id"], broken["commit"]) == (1, "test_a.py::test_a", wrong)


@pytest.mark.parametrize(("span", "message"), [("HEAD..HEAD~1", "not an ancestor"), ("x..HEAD", "no revision")])
def test_a_range_must_lead_from_a_commit_to_a_later_one(project, span, message):
    project.commit()
    project.commit()
    with pytest.raises(MaremarkError, match=message):
        read_commit_range(project.path, span)


def test_a_wrong_range_is_wrong_use(project):
    project.commit()
    result = project.history("HEAD")
    assert (result.code, "OLD..NEW" in result.output) == (4, True)
