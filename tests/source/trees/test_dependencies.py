"""Each side on its own pins, from a local folder of wheels."""

import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_maremark.ordinary_tests.breaking_bumps import fewest
from pytest_maremark.source.trees.locks import conda
from tests.costs import conftest as costs
from tests.projects import FAKE_CLOCK, FEWEST_REPEATS, NO_TESTS
from tests.shortcuts import ask_the_parent_only_once
from tests.wheels import build_wheel, install

TESTS = """
    import subprocess, sys
    def test_time(bench):
        import codec
        bench(codec.work)
    def test_child():
        import codec
        assert int(subprocess.check_output([sys.executable, "-c", "import codec; print(codec.V)"])) == codec.V
"""


@pytest.fixture
def project(project):
    project.load_few_plugins()
    return project


@pytest.fixture
def wheels(project, monkeypatch):
    """Version 1 of `codec` and of `linter` is installed."""
    folder, environment = project.outputs / "wheels", project.outputs / "site-packages"
    install(build_wheel(folder, "codec", "1", "V = 1\ndef work(): spend(100)"), environment)
    install(build_wheel(folder, "linter", "1", ""), environment)
    build_wheel(folder, "codec", "2", "import helper\nV = 2\ndef work(): spend(helper.TIME)", ["helper>=1"])
    build_wheel(folder, "helper", "1", "TIME = 300")
    monkeypatch.setenv("PYTHONPATH", str(environment))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("UV_OFFLINE", "1")
    project.gate_options.append(FEWEST_REPEATS)
    project.commit(
        {"conftest.py": FAKE_CLOCK, "test_a.py": TESTS, "requirements.txt": "codec==1\nlinter==1\npytest==1\n"}
    )
    return folder


def test_a_bump_is_judged_in_both_directions_and_named_as_the_cause(project, wheels, long_batches):
    installed = sorted(os.listdir(os.environ["PYTHONPATH"]))
    project.edit("requirements.txt", "codec==1", "codec==2")
    result = project.against(explain=True)
    assert result.reasons() == {"test_time": "slower", "test_child": "passed"}
    assert result.decision["benchmarks"][0]["causes"][0]["function"] == "codec 1 -> 2"
    assert str(wheels) not in result.record.read_text()
    project.commit()
    shutil.rmtree(wheels)
    project.write({"requirements.txt": "codec==1"})
    assert project.against(NO_TESTS).reasons()["test_time"] == "faster"
    assert [name for name in sorted(os.listdir(os.environ["PYTHONPATH"])) if name != "__pycache__"] == installed


def test_a_slower_dependency_shows_under_an_ordinary_test(project, wheels):
    library, tests = "import codec\ndef encode(): codec.work()", "import lib\ndef test_encode(): lib.encode()"
    project.commit({"conftest.py": costs.FAKE_CLOCK, "lib.py": library, "test_a.py": tests})
    project.edit("requirements.txt", "codec==1", "codec==2")
    result = project.against(f"--maremark-costs={costs.AMPLE}", costs.only("time") + ",time=2x 50us")
    assert (result.code, costs.costs_in(result)) == (1, [("codec 1 -> 2", "time", "blocks")])


def test_a_tool_that_no_check_imports_is_not_installed_even_if_every_process_loads_its_helper(project, wheels):
    helper = {"_hack.py": "", "tool.pth": "import _hack"}
    install(build_wheel(wheels, "tool", "1", "", more=helper), os.environ["PYTHONPATH"])
    project.edit("requirements.txt", "pytest==1", "pytest==1\ntool==1")
    project.commit({"conftest.py": f"import _hack\n{FAKE_CLOCK}"})
    project.write({"requirements.txt": "codec==1\nlinter==99\npytest==2\ntool==99\n"})
    result = project.against()
    assert (result.code, result.reasons()) == (0, {"test_time": "unaffected", "test_child": "passed"})
    assert "No check reaches: linter 1 -> 99, tool 1 -> 99" in result.output
    assert "pytest 1 -> 2 was not tested" in result.output
    assert os.listdir(os.environ["XDG_CACHE_HOME"]) == []


def test_a_version_that_cannot_be_had_is_incomplete(project, wheels):
    result = project.against("--maremark-with=codec==99", ref="HEAD")
    assert (result.code, result.decision["incomplete"][0]) == (
        12,
        "the run stopped early: the patch needs codec==99, which uv could not install",
    )


def test_a_removed_dependency_is_still_there_for_the_parent(project, wheels, long_batches):
    test = "import lib\ndef test_time(bench): bench(lib.work)"
    project.commit(
        {"test_a.py": test, "lib.py": "import helper\ndef work(): spend(helper.TIME)", "requirements.txt": "helper"}
    )
    project.write({"lib.py": "def work(): spend(900)", "requirements.txt": ""})
    result = project.against()
    assert result.reasons() == {"test_time": "slower"}
    assert "helper 1 -> none" in result.output


def test_a_lost_module_is_gone_its_neighbours_stay_and_a_pin_that_only_a_dependency_imports_comes(project, wheels):
    ask_the_parent_only_once(project)
    environment = os.environ["PYTHONPATH"]
    # Version 2 of `old` loses its two modules, one of them in a package that it shares with `near`.
    install(build_wheel(wheels, "old", "1", "", more={"space/lost.py": ""}), environment)
    install(build_wheel(wheels, "near", "1", "", more={"space/near.py": ""}), environment)
    build_wheel(wheels, "old", "2", "", module="space/new")
    # `host` uses `speedups` once that is there.
    host = "try: from quick import V\nexcept ImportError: V = 1"
    install(build_wheel(wheels, "host", "1", host, ['speedups; extra == "fast"']), environment)
    build_wheel(wheels, "speedups", "1", "V = 2", module="quick")
    tests = """
        def test_old(): import old
        def test_lost(): import space.lost
        def test_near(): import space.near
        def test_host():
            import host
            assert host.V == 1
    """
    project.commit({"test_a.py": tests, "requirements.txt": "old==1"})
    project.write({"requirements.txt": "old==2\nspeedups==1"})
    assert project.against().reasons() == {
        "test_old": "regression",
        "test_lost": "regression",
        "test_near": "passed",
        "test_host": "regression",
    }


def test_a_test_that_is_skipped_for_want_of_a_new_dependency_counts_once_it_fails_with_it(project, wheels):
    tests = """
        import pytest
        def test_old(): assert pytest.importorskip("helper").TIME == 1
        def test_right(): assert pytest.importorskip("helper").TIME == 300
    """
    project.commit({"test_a.py": tests, "requirements.txt": ""})
    new_test = "import pytest\ndef test_new(): assert pytest.importorskip('helper').TIME == 2"
    project.write({"test_b.py": new_test, "requirements.txt": "helper==1"})
    result = project.against()
    assert result.code == 1
    assert result.reasons() == {"test_old": "regression", "test_right": "not_run", "test_new": "new_test_failed"}
    assert "not finished" not in result.output


def test_under_xdist_the_tests_of_every_worker_count_in_the_copy(project, wheels):
    tests = "import codec\ndef test_one(): assert codec.V\ndef test_two(): assert codec.V"
    project.commit({"test_a.py": tests, "test_b.py": tests, "conftest.py": ""})
    project.edit("requirements.txt", "codec==1", "codec==2")
    result = project.against("-p", "xdist.plugin", "-n2", "--dist=loadfile")
    assert (result.code, set(result.reasons().values())) == (0, {"passed"})


def test_a_mistyped_name_is_not_accepted(project, wheels):
    result = project.against("--maremark-with=codce==2")
    assert (result.code, result.decision["decision"]) == (12, "incomplete")
    assert "codce" in result.decision["incomplete"][0]


def test_a_conda_pin_goes_to_review_unless_nothing_imports_it(project):
    environment = "dependencies:\n- conda-forge::scipy=1.11\n- pip:\n  - json5==0.9\n"
    project.commit({"environment.yml": environment, "test_a.py": "def test_a(): import json5"})
    project.edit("environment.yml", "1.11", "1.12  # newer")
    assert project.against().code == 0
    project.edit("environment.yml", "0.9", "0.10")
    result = project.against()
    assert (result.code, result.reasons()["environment.yml"]) == (11, "pins_not_tested")
    assert "the installed json5," in result.output


def test_a_change_to_a_conda_template_counts_for_the_whole_file(tmp_path):
    for side, version in (("parent", "1.11"), ("patch", "1.12")):
        (tmp_path / side).mkdir()
        template = "dependencies:\n{% if fast %}\n- scipy=VERSION\n{% endif %}\n"
        (tmp_path / side / "environment.yml").write_text(template.replace("VERSION", version))
    assert conda.changed_packages(tmp_path / "parent", tmp_path / "patch", "environment.yml") == {"environment.yml"}


def test_of_several_bumps_each_failure_names_its_own(project, wheels):
    names = ["aa", "bb", "cc"]
    for name in names:
        build_wheel(wheels, name, "1", "V = 1")
        new = build_wheel(wheels, name, "2", "V = 2", ["bb>=2"] if name == "aa" else [])
        install(new if name == "cc" else wheels / f"{name}-1-py3-none-any.whl", os.environ["PYTHONPATH"])
    tests = {
        "test_a.py": "import aa, bb, cc\ndef test_it(): assert bb.V == 1",
        "test_b.py": "import cc\nassert cc.V == 1",
    }
    project.commit({**tests, "requirements.txt": "\n".join(f"{name}==1" for name in names)})
    project.edit("requirements.txt", "==1", "==2")
    result = project.against("--continue-on-collection-errors")
    blocking = (one for kind in ("tests", "suite") for one in result.decision[kind])
    assert [one["suspects"] for one in blocking] == [["bb 1 -> 2"], ["cc 1 -> 2"]]
    assert "broken by bb 1 -> 2" in result.output


@given(st.sets(st.integers(0, 19), min_size=1, max_size=4))
@settings(derandomize=True, max_examples=50)
def test_the_fewest_that_are_enough_are_found(needed):
    assert set(fewest(list(range(20)), needed.issubset)) == needed


def test_a_dropped_package_is_gone_for_the_tests_and_found_in_code_that_none_runs(project, wheels):
    ask_the_parent_only_once(project)
    install(build_wheel(wheels, "Py_Pictures", "1", "", module="pics"), os.environ["PYTHONPATH"])
    library = "def draw(): import pics\ntry: import linter\nexcept ImportError: pass"
    test = "import importlib\ndef test_it(): importlib.import_module('co' + 'dec')"
    project.commit({"lib.py": library, "test_a.py": test, "requirements.txt": "codec==1\nlinter==1\npy-pictures"})
    project.write({"requirements.txt": ""})
    result = project.against()
    assert result.reasons() == {"test_it": "regression", "py-pictures": "dependency_dropped"}
    assert "lib.py:1 still imports pics" in result.output
