"""Files that the patch's code leaves where the parent's side would find them."""

import pytest

from tests.projects import FAKE_CLOCK

LIBRARY = """
    import pathlib
    def build(): return 100
    def cached():
        file = {} / "cache"
        if not file.exists(): file.write_text(str(build()))
        return int(file.read_text())
    def unrelated(): return 1
"""
TEST = "import lib\ndef test_ok(): lib.unrelated()\ndef test_a(): assert lib.cached() == 100"
BENCHMARK = "import lib\ndef test_ok(): lib.unrelated()\ndef test_a(bench): bench(spend, lib.cached())"
AT_START = "import lib\nlib.cached()"


@pytest.fixture
def home(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.outputs))
    return "pathlib.Path.home()"


@pytest.mark.parametrize(
    ("tests", "conftest"),
    [(TEST, ""), (BENCHMARK, ""), (BENCHMARK, AT_START)],
    ids=["a test", "a benchmark", "at the start"],
)
def test_a_cache_in_the_home_folder_cannot_hide_a_change(project, home, tests, conftest):
    project.commit({"conftest.py": FAKE_CLOCK + conftest, "lib.py": LIBRARY.format(home), "test_a.py": tests})
    project.edit("lib.py", "100", "1000")
    result = project.against("--maremark-rerun-budget=0.1")
    assert (result.code, result.reasons()["~/cache"]) == (11, "shared_file")


def test_a_cache_that_no_change_fills_is_an_input(project, home):
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": LIBRARY.format(home), "test_a.py": BENCHMARK})
    project.edit("lib.py", "return 1\n", "return 2\n")
    assert project.against("--maremark-rerun-budget=0.1").code == 0


def test_an_ignored_cache_that_the_conftest_fills_is_each_trees_own(project):
    library = LIBRARY.format("pathlib.Path(__file__).parent")
    project.commit({".gitignore": "cache\n__pycache__", "conftest.py": AT_START, "lib.py": library, "test_a.py": TEST})
    project.edit("lib.py", "100", "1000")
    result = project.against("--maremark-rerun-budget=0.1")
    assert (result.code, result.reasons()["test_a"]) == (1, "regression")
