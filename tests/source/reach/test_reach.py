"""Whole runs in which checks are judged or set aside. `test_proof.py` has the rules."""

from tests.projects import FAKE_CLOCK

LIBRARY = {
    "conftest.py": FAKE_CLOCK,
    "lib.py": """
        import functools, itertools, threading

        def other():
            spend(10)

        def in_thread():
            spend(10)  # thread

        def thread():
            worker = threading.Thread(target=in_thread)
            worker.start()
            worker.join()

        def compact():
            spend(10)  # later

        def maintain():
            compact()

        def later(calls=itertools.count(1)):
            spend(10) if next(calls) % 50 else maintain()

        def build():
            return 10  # shared

        @functools.cache
        def table():
            return globals()["bu" + "ild"]()

        def unused():
            return 1
    """,
    "test_lib.py": """
        import pytest
        import lib

        @pytest.fixture(scope="session")
        def shared():
            return [0] * lib.build()

        def test_ordinary(shared): assert shared and lib.table()
        def test_fills(benchmark): benchmark(lambda: spend(lib.table()))
        def test_cached(benchmark): benchmark(lambda: spend(lib.table()))
        def test_shared(benchmark, shared): benchmark(lambda: spend(len(shared)))
        def test_thread(benchmark): benchmark(lib.thread)
        def test_later(benchmark): benchmark(lib.later)
        def test_other(benchmark): benchmark(lib.other)
    """,
}


def judged(result):
    return {name for name, reason in result.reasons().items() if reason not in ("unaffected", "passed")}


def test_a_cache_a_fixture_a_thread_and_a_later_call_hide_nothing_beside_coverage(project, long_batches):
    project.commit(LIBRARY)
    for old, new in (
        ("10  # shared", "20"),
        ("10)  # thread", "20)"),
        ("10)  # later", "900)"),
        ("return 1\n", "pass\n"),
    ):
        project.edit("lib.py", old, new)
    result = project.against("--cov=lib", plugins="pytest_cov.plugin")
    assert (result.code, result.reasons()["test_other"]) == (1, "unaffected")
    assert judged(result) == {"test_fills", "test_cached", "test_shared", "test_thread", "test_later"}
    counts = {change["id"]: (change["benchmarks"], change["tests"]) for change in result.decision["changes"]}
    assert counts == {
        "lib.py::unused": (0, 0),
        "lib.py::build": (3, 1),
        "lib.py::in_thread": (1, 0),
        "lib.py::compact": (1, 0),
    }
    assert "Changed, but run by no check: lib.py::unused" in result.output
    assert project.freeze(result.parent, result).decision["changes"] == result.decision["changes"]
    assert project.freeze(result.parent, result, "--strict").code == 12


def test_comments_layout_and_documents_reach_nothing_and_a_missing_line_is_no_pass(project):
    project.commit(LIBRARY)
    project.edit("lib.py", "return 1\n", "# Why.\n    return (\n        1\n    )\n")
    project.write({"README.md": "Words.\n", "docs/conf.py": "project = 'lib'\n", "tox.ini": "[tox]\n"})
    result = project.against()
    assert (result.code, judged(result)) == (0, set())
    assert len(result.lines("unaffected")) == len(result.parent.lines("unaffected")) == 6
    assert "6 checks run no changed code" in result.output
    lines = result.record.read_text().splitlines(keepends=True)
    lines.remove(next(line for line in lines if '"type":"unaffected"' in line))
    result.record.write_text("".join(lines))
    assert project.freeze(result.parent, result).code == 12


PROPERTIES = {
    "lib.py": """
        def op_1(n): return n
        def op_2(n): return n
        def clean(n): return n
        def identity(n): return clean(n)
        def broken(n): pass
    """,
    "test_lib.py": """
        import subprocess, sys
        import lib

        def test_second_seed(maremark_seed): assert getattr(lib, f"op_{maremark_seed}")(1) == 1
        def test_child(maremark_seed):
            subprocess.run([sys.executable, "-c", "import lib; assert lib.op_2(1)"], check=True)
        def test_identity(maremark_seed): assert lib.identity(1) == 1
        def test_apart(maremark_seed): assert lib.op_1(1) == 1
        def test_failing(maremark_seed): assert lib.broken(1)
    """,
}


def test_another_seed_a_child_and_a_failure_are_judged_and_what_no_longer_runs_is_listed(project, checks_alone):
    project.commit(PROPERTIES)
    project.edit("lib.py", "op_2(n): return n", "op_2(n): return 0")
    project.edit("lib.py", "return clean(n)", "return n")
    result = project.against("--maremark-seeds=1,2")
    assert result.reasons() == {
        **dict.fromkeys(("test_second_seed", "test_child"), "regression"),
        "test_identity": "both_pass",
        "test_apart": "unaffected",
        "test_failing": "stable_miss",
    }
    assert "it no longer runs lib.py::clean" in result.output


def test_what_a_build_may_take_in_reaches_everything(project, checks_alone):
    project.commit({**PROPERTIES, "speed.c": "int cost = 10;\n"})
    project.write({"speed.c": "int cost = 20;\n"})
    assert judged(project.against("-k", "apart", "--maremark-build=true", "--maremark-seeds=1")) == {"test_apart"}


def test_separate_records_know_identical_code(project):
    tests = "import lib\ndef test_other(bench): bench(lib.other)\ndef test_later(bench): bench(lib.later)"
    project.commit({"lib.py": "def other(): return 10\ndef later(): return 11", "test_lib.py": tests})
    before = project.record()
    project.edit("lib.py", "11", "22")
    old, new = (
        [check["code"] for check in run.lines("run")[0]["plan"]["benchmarks"]] for run in (before, project.record())
    )
    assert (old[0] == new[0], old[1] == new[1]) == (True, False)


def test_a_document_is_reached_by_what_opens_it_on_any_seed(project):
    tests = """
        import pathlib
        HERE = pathlib.Path(__file__).parent
        def test_second_seed(maremark_seed):
            assert maremark_seed != 2 or (HERE / f'{"READ"}ME.md').read_text() == "Old."
        def test_searches(maremark_seed): assert next(HERE.glob("*.rst")).read_text() == "Old."
        def test_other(maremark_seed): assert maremark_seed
    """
    project.commit({"test_a.py": tests, "README.md": "Old.", "NOTES.rst": "Old."})
    project.write({"README.md": "New.", "NOTES.rst": "New."})
    assert project.against("--maremark-seeds=1,2").reasons() == {
        "test_second_seed": "regression",
        "test_searches": "regression",
        "test_other": "unaffected",
    }


def test_what_a_plugin_has_read_before_the_project_began_is_not_met(project):
    (project.plugin_folder / "asks_git.py").write_text("import subprocess\nsubprocess.run(['cat', 'ci.yml'])")
    project.commit({"test_a.py": "def test_seed(maremark_seed): pass", "ci.yml": "old"})
    project.write({"ci.yml": "new"})
    assert project.against(plugins="asks_git").reasons() == {"test_seed": "unaffected"}
