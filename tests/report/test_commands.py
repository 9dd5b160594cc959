"""Whatever the page offers for copying runs as it stands."""

import html
import re

from tests.projects import FAKE_CLOCK

TESTS = """
    import lib, pytest
    from hypothesis import given, strategies as st

    @pytest.mark.parametrize("name", ["it's $naïve"])
    def test_speed(bench, name): bench(lambda: spend(lib.TIME))
    def test_rivals(bench): bench.compare({"right": abs, "own": lib.size}, -3)
    def test_plain(): assert lib.size(-1) == 1
    @given(st.integers())
    def test_property(number): assert lib.size(number) >= 0
"""
SETTINGS = """
maremark_seeds = 1
maremark_explain = off
maremark_costs = off
maremark_protocol = quick
maremark_rerun_budget = 0.001
"""
LIBRARY = "TIME = {}\ndef size(number): return {}"


def offered_on(page):
    found = re.findall(r'<div class="command">.*?<pre>(.*?)</pre>', page.read_text(encoding="utf-8"), re.DOTALL)
    return list(dict.fromkeys(map(html.unescape, found)))


def begin(project, *patch):
    project.configure(SETTINGS)
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": TESTS, "lib.py": LIBRARY.format(100, "abs(number)")})
    project.write({"lib.py": LIBRARY.format(*patch)})
    return project.outputs / "page.html"


def test_each_failure_comes_back(project):
    page = begin(project, 100, "number")
    assert project.against(f"--maremark-report={page}", "-k", "not speed").code == 1
    commands = offered_on(page)
    assert project.record(f"--maremark-report={page}", "-k", "not speed").code == 1
    commands = list(dict.fromkeys(commands + offered_on(page)))
    assert {re.search(r"::(\w+)", command)[1] for command in commands} == {"test_rivals", "test_plain", "test_property"}
    assert [project.shell(command, {}) for command in commands] == [1] * len(commands)


def test_a_slowdown_comes_back_and_is_signed(project):
    page = begin(project, 300, "abs(number)")
    project.git("config", "user.name", "test")
    assert project.against(f"--maremark-report={page}", "-k", "speed").code == 1
    sign, reproduce = offered_on(page)
    assert (project.shell(reproduce, {}), project.shell(sign, {})) == (1, 0)
    signed = project.against("-k", "speed", "--maremark-ticket=maremark-tickets")
    assert "MAY MERGE" in signed.output
    assert "decision: reject, which a ticket allows, so it may merge" in signed.output
