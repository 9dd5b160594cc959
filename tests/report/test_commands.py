"""Whatever the page offers for copying runs as it stands."""

import html
import re

import pytest

from tests.projects import FAKE_CLOCK, HYPOTHESIS

pytestmark = pytest.mark.usefixtures("lean_project", "one_core", "long_batches")

SPEED_TEST = """
    import lib, pytest
    @pytest.mark.parametrize("name", ["it's $naïve"])
    def test_speed(bench, name): bench(lambda: spend(lib.TIME))
"""
# Each has a file of its own, so that only the property's command waits for the import of Hypothesis.
FAILING_TESTS = {
    "test_rivals.py": 'import lib\ndef test_rivals(bench): bench.compare({"right": abs, "own": lib.size}, -3)',
    "test_plain.py": "import lib\ndef test_plain(): assert lib.size(-1) == 1",
    "test_property.py": """
        import lib
        from hypothesis import Phase, given, settings, strategies as st
        @settings(phases=[Phase.generate])
        @given(st.integers())
        def test_property(number): assert lib.size(number) >= 0
    """,
}
SETTINGS = """
maremark_seeds = 1
maremark_explain = off
maremark_costs = off
maremark_protocol = quick
maremark_rerun_budget = 0.000000001
"""


def offered_on(page):
    found = re.findall(r'<div class="command">.*?<pre>(.*?)</pre>', page.read_text(encoding="utf-8"), re.DOTALL)
    return list(dict.fromkeys(map(html.unescape, found)))


@pytest.fixture
def page(project):
    project.configure(SETTINGS)
    project.write({"conftest.py": FAKE_CLOCK})
    return project.outputs / "page.html"


def test_each_failure_comes_back(project, page):
    project.plugins += f",{HYPOTHESIS}"
    project.commit({"lib.py": "def size(number): return abs(number)", **FAILING_TESTS})
    project.edit("lib.py", "abs(number)", "number")
    assert project.against(f"--maremark-report={page}").code == 1
    commands = offered_on(page)
    assert project.record(f"--maremark-report={page}").code == 1
    commands = list(dict.fromkeys(commands + offered_on(page)))
    assert {re.search(r"::(\w+)", command)[1] for command in commands} == {"test_rivals", "test_plain", "test_property"}
    for command in commands:
        assert project.shell(command, {"PYTEST_PLUGINS": project.plugins}) == 1, command


def test_a_property_fails_again_on_the_authors_branch(project, page, capfd):
    """CI judges the pull request's merge commit, in a clone of its own."""
    project.plugins += f",{HYPOTHESIS}"
    project.commit({"lib.py": "def size(number): return abs(number)", "test_a.py": FAILING_TESTS["test_property.py"]})
    project.git("checkout", "-b", "work")
    project.commit({"lib.py": "def size(number): return number"})
    clone = project.outputs / "ci"
    project.git("clone", "--branch=main", ".", str(clone))
    identity = ("-c", "user.name=ci", "-c", "user.email=ci@example.invalid")
    project.git(*identity, "merge", "--no-ff", "--no-edit", "origin/work", cwd=clone)
    result = project.against(
        f"--maremark-report={page}", "--maremark-explain=60", ref="origin/main", explain=True, cwd=clone
    )
    assert result.code == 1

    _example, command = offered_on(page)
    assert "--maremark-constants" not in command
    capfd.readouterr()
    assert project.shell(command, {"PYTEST_PLUGINS": project.plugins}) == 1
    output = capfd.readouterr().out
    assert "number=-" in output
    assert "hypothesis/core.py" not in output + page.read_text(encoding="utf-8")

    # A record's command names the merge commit. With the branch's literals in its place, the seed draws the same.
    (failed,) = result.lines("property")
    again = project.record(*failed["failure"]["replay_arguments"], f"--maremark-report={page}")
    assert "this checkout lacks" in again.output
    assert [line["inputs"] for line in again.lines("property")] == [failed["inputs"]]
    assert "number=-" in page.read_text(encoding="utf-8")


def test_a_slowdown_comes_back_and_is_signed(project, page, checks_alone):
    project.commit({"lib.py": "TIME = 1000", "test_a.py": SPEED_TEST})
    project.edit("lib.py", "1000", "3000")
    project.git("config", "user.name", "test")
    result = project.against(f"--maremark-report={page}")
    assert result.code == 1
    sign, reproduce = offered_on(page)
    assert project.shell(reproduce, {}) == 1
    assert project.shell(sign, {}) == 0
    signed = project.freeze(result.parent, result, "--ticket", "maremark-tickets")
    assert "MAY MERGE" in signed.output
    assert "decision: reject, which a ticket allows, so it may merge" in signed.output
