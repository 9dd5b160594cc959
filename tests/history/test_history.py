"""`--maremark-history`, with a fake clock."""

import pytest

from tests.projects import FAKE_CLOCK, cli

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
    slower = project.commit({"lib.py": library(1000)}, "Do more")
    project.git("tag", "v1")
    unreadable = project.commit({"lib.py": "def ("})
    faster_and_wrong = project.commit({"lib.py": library(300, 41), "conftest.py": FAKE_CLOCK, "test_a.py": TESTS})
    state = project.untouched_state()
    result = project.history(f"{old}..HEAD")
    found = result.decision
    assert result.code == 1
    assert {(one["id"], one["commit"]): one["ratio"] for one in found["steps"]} == pytest.approx(
        {
            ("test_a.py::test_work", slower): 10,
            ("test_a.py::test_work", faster_and_wrong): 0.3,
            ("test_a.py::test_late", faster_and_wrong): 0.3,
        },
        rel=0.01,
    )
    assert (found["steps"][0]["subject"], found["steps"][0]["causes"][0]["function"]) == ("Do more", "lib.py::work")
    assert [(one["id"], one["commit"], one["since"]) for one in found["breaks"]] == [
        ("test_a.py::test_answer", faster_and_wrong, slower)
    ]
    assert [one["commit"] for one in found["skipped"]] == [unreadable]
    assert {one["id"]: one["since"] for one in found["totals"]} == {
        "test_a.py::test_work": None,
        "test_a.py::test_late": slower,
    }
    assert (project.untouched_state(), project.leftovers()) == (state, [])

    again = project.history(f"{old}..HEAD")
    assert (again.decision, "comparing" in again.output) == (found, False)
    page = cli("report", result.record, "-").output
    assert all(text in page for text in ("<svg", ">v1<", "Do more", unreadable[:8]))


@pytest.mark.parametrize(
    ("span", "message"), [("HEAD", "OLD..NEW"), ("HEAD..HEAD~1", "not an ancestor"), ("x..HEAD", "no revision")]
)
def test_a_wrong_range_is_wrong_use(project, span, message):
    project.commit()
    project.commit()
    result = project.history(span)
    assert (result.code, message in result.output) == (4, True)
