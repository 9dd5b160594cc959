"""Causes of a slowdown, smallest inputs, and commands that reproduce."""

import html
import re

import pytest

from tests.projects import FAKE_CLOCK, NO_TESTS

pytestmark = pytest.mark.usefixtures("checks_alone", "short_windows")

LIBRARY = """
    import re
    SIZE = 100
    PATTERN = re.compile("a")
    def step(): spend(10)
    def read(): spend(20)
    def parse():
        for _ in range(5): step()
        return PATTERN.match("a").end()
    def write(): spend(30)
    def scan(): spend(SIZE)
    def run(): read(); write(); return parse()
"""
BENCHMARKS = """
    import lib
    def test_run(bench): bench(lib.run)
    def test_parse(benchmark): benchmark(lambda: (lib.read(), lib.parse()))
    def test_scan(bench): bench(lambda: (lib.read(), lib.scan()))
"""


def test_the_edit_is_blamed_and_not_what_it_calls_nor_its_neighbours(project):
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": LIBRARY, "test_a.py": BENCHMARKS})
    for old, new in {
        "range(5)": "range(30)",
        'PATTERN = re.compile("a")\n': "",
        'PATTERN.match("a")': 're.match("a", "a")',
        "spend(20)": "spend(10 + 10)",
        "spend(30)": "spend(3 * 10)",
        "SIZE = 100": "SIZE = 1",
    }.items():
        project.edit("lib.py", old, new)
    result = project.against(f"--maremark-report={project.outputs}/page.html", explain=True)
    found = {one["id"].split("::")[1]: one for one in result.decision["benchmarks"]}
    causes = {
        name: [(cause["function"], round(cause["share"], 1)) for cause in one["causes"]] for name, one in found.items()
    }
    assert causes == {
        "test_run": [("lib.py::parse", 1)],
        "test_parse": [("lib.py::parse", 1)],
        "test_scan": [("lib.py::SIZE", 1)],
    }
    assert found["test_scan"]["verdict"] == "faster"
    assert result.output.count("cause of these 2: parse (lib.py:5), nearly all of it; calls ") == 1
    assert (project.outputs / "page.html").read_text().count('<figure class="flame">') == 3
    assert project.shell(f"{found['test_run']['reproduce']} --maremark-explain=off {NO_TESTS}", {}) == 1
    assert project.leftovers() == []


PROPERTIES = """
    import os, lib, pytest
    from hypothesis import given, strategies as st
    pytestmark = pytest.mark.slow
    @given(st.lists(st.integers(0, 99)))
    def test_list(tmp_path_factory, xs):
        assert len(xs) != 1 or xs[0] < 5
        assert lib.total(xs) == sum(xs)
    @given(st.integers())
    def test_now_and_then(n): assert lib.steady(os.urandom(1)[0])
    @given(st.data())
    def test_drawn(data): assert lib.total([0, data.draw(st.integers(0, 99))]) < 200
"""


def test_the_smallest_input_keeps_its_witness_and_the_pages_command_reproduces_it(project):
    project.configure("addopts = -m 'not slow'\nmarkers = slow")
    profile = "from hypothesis import settings\nimport os\nsettings.register_profile('deep', max_examples=80)\n"
    library = "def total(xs): return sum(xs)\ndef steady(n): return True"
    profile += "if os.environ.get('DEEP'): settings.load_profile('deep')"
    project.commit({"conftest.py": profile, "test_a.py": PROPERTIES, "lib.py": library})
    project.write(
        {"lib.py": "def total(xs): return sum(xs) + 200 * (max(xs[1:], default=0) > 40)\ndef steady(n): return n > 40"}
    )
    page = project.outputs / "page.html"
    options = "-m", "slow", "--maremark-seeds=1", f"--maremark-report={page}"
    result = project.against(*options, explain=True, env={"DEEP": "1"})
    found = {one["id"].split("::")[1]: one for one in result.decision["properties"]}
    assert (found["test_list"]["example"], found["test_list"]["paste"]) == ("xs=[0, 41]", "@example(xs=[0, 41])")
    assert found["test_list"]["assertion"].startswith("assert lib.total(xs) == sum(xs)\nAssertionError")
    assert "follows the input: 8 of 8 repeats fail on the patch, 0 on the parent" in found["test_list"]["repeats"]
    assert "comes and goes" in found["test_now_and_then"]["repeats"]
    assert (found["test_drawn"]["example"], found["test_drawn"].get("paste")) == ("Draw 1: 41", None)
    command = html.unescape(re.search(r"<pre>(pytest [^<]*test_list[^<]*)</pre>", page.read_text())[1])
    assert "--hypothesis-profile=deep" in command
    assert project.shell(command, {}) == 1


def test_a_plain_run_gets_its_profiles(project):
    project.commit(
        {
            "lib.py": "def work(): return sorted(range(9999))",
            "test_a.py": "import lib\ndef test_a(bench): bench(lib.work)",
        }
    )
    result = project.record("--maremark-profile")
    (profile,) = result.lines("profile")
    assert [call[:3] for call in profile["calls"]] == [
        ["the benchmark", "lib.py::work", 1],
        ["lib.py::work", "sorted", 1],
    ]
    assert "test_a work spends its time in" in result.output
