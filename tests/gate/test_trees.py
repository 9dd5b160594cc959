"""`--maremark-against`: which trees run, with whose code, and what is left behind."""

import re
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from pytest_maremark.errors import MaremarkError
from pytest_maremark.source.trees import builds, native
from pytest_maremark.source.trees.checkouts import Source, check_out
from pytest_maremark.source.trees.objects import fetching
from pytest_maremark.source.trees.parents import find_parent
from pytest_maremark.source.trees.scratch import scratch
from tests.cli.test_freeze import IMPORTS, install
from tests.projects import FAKE_CLOCK, HYPOTHESIS, NO_TESTS, XDIST, wait_until
from tests.shortcuts import shared_project

ONE, ALL = "--maremark-seeds=1", "--maremark-all"
SUITE = {"lib.py": "OK = True", "test_a.py": "import lib\ndef test_x(maremark_seed):\n    assert lib.OK"}


def test_the_working_tree_with_its_submodule_is_judged_against_the_merge_base_and_left_alone(project):
    library = project.outputs / "library"
    project.write({library / "inner.py": "OK = True"})
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        project.git(*command, cwd=library)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library, "vendored")
    project.commit({**SUITE, "test_b.py": "from vendored.inner import OK\ndef test_y(maremark_seed): assert OK"})
    project.git("switch", "-c", "feature")
    project.git("switch", "main")
    project.commit({"lib.py": "OK = False"})
    project.git("switch", "feature")
    project.write({"lib.py": "stashed"})
    project.git("stash")
    project.write({"staged.txt": "x", "lib.py": "from untracked import OK", "untracked.py": "OK = False"})
    project.git("add", "staged.txt")
    project.write({"vendored/inner.py": "OK = False"})
    before = project.untouched_state()
    result = project.pytest("--maremark-against=main", ONE, "--maremark-explain=off", "--maremark-costs=off")
    assert result.code == 1
    assert all(f"regression  test_{one}  fails on 1 of 1 seeds, the parent on none" in result.output for one in "xy")
    assert project.untouched_state() == before
    assert project.leftovers() == []
    (folder,) = (project.path / ".maremark").glob("2*")
    again = project.freeze(folder / "parent.jsonl", folder / "patch.jsonl")
    assert again.code == 1
    assert again.output in result.output


def test_each_side_imports_its_own_code(project):
    installed = {
        "copied": ("regular", "src"),
        "on_the_path": ("path", "."),
        "by_a_finder": ("finder", "sub/project/src"),
    }
    project.write({"pytest.ini": "[pytest]", ".gitignore": "_version.py\n__pycache__"})
    for name, (_, source) in installed.items():
        home = project.path / source.removesuffix("src")
        package = project.path / source / name
        project.write({home / "setup.cfg": "", home / f"tests/test_{name}.py": IMPORTS.replace("pkg", name)})
        project.write({package / "__init__.py": "SIDE = 'parent'", package / "_version.py": "generated = True"})
    project.commit()
    site = project.outputs / "site-packages"
    for name, (style, source) in installed.items():
        package = project.path / source / name
        project.write({package / "__init__.py": "SIDE = 'patch'", package / "added.py": "SIDE = 'patch'"})
        install(project, site, name, style, source)
    result = project.against(ONE, NO_TESTS, env={"PYTHONPATH": str(site)})
    assert list(result.reasons().values()) == ["regression"] * 3 * len(installed)


def test_both_sides_draw_the_same_inputs_even_if_one_ends_early_and_the_command_reproduces(project):
    project.commit(
        {
            "lib.py": "def double(x): return 2 * x\ndef is_fine(): return True",
            "test_a.py": """
                import lib
                from hypothesis import given, settings, strategies as st
                @settings(max_examples=200)
                @given(st.integers(100_000, 999_999))
                def test_double(x): assert lib.double(x) == x + x
                @given(st.booleans())
                def test_first_of_its_worker(flag): pass
                @given(st.booleans())
                def test_first_of_the_other(flag): pass
                @given(st.data())
                def test_ends_early(data):
                    assert lib.is_fine()
                    data.draw(st.booleans())
                @settings(max_examples=10)
                @given(st.sets(st.sampled_from(["a", "b", "c"])), st.integers())
                def test_passes(words, x): lib.is_fine()
                @given(st.booleans())
                def test_other(flag): pass
            """,
        }
    )
    project.write({"lib.py": "def double(x): return 0 if x == 123457 else 2 * x\ndef is_fine(): return False"})
    result = project.against(
        "-n2", "--maremark-seeds=1,2", NO_TESTS, env={"CI": "true"}, plugins=f"{HYPOTHESIS},{XDIST}"
    )
    assert result.reasons() == {
        "test_double": "regression",
        "test_first_of_its_worker": "unaffected",
        "test_first_of_the_other": "unaffected",
        "test_ends_early": "regression",
        "test_passes": "both_pass",
        "test_other": "unaffected",
    }
    drawn = [
        {(line["property_id"], line["seed"]): line["inputs"] for line in lines if line["status"] == "pass"}
        for lines in (result.lines("property"), result.parent.lines("property"))
    ]
    assert drawn[0]
    assert drawn[0].items() <= drawn[1].items()
    assert "different inputs" not in result.output
    (double,) = (one for one in result.decision["properties"] if one["id"].endswith("test_double"))
    assert project.pytest(*double["reproduce"][1:], plugins=HYPOTHESIS).code == 1


def test_a_crash_a_hang_and_a_grouped_error_from_another_line_are_each_a_witness(project, hangs):
    library = """
        import ctypes, hanging, os, subprocess, sys
        BROKEN = False
        def end(seed):
            if seed == 1: os._exit(0)
            if seed == 2: ctypes.string_at(0)
            if seed == 3:
                subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"], start_new_session=True)
                hanging.hang()
        def check(fails):
            try:
                int("x" if fails else "1")
            except ValueError as error:
                raise ExceptionGroup("invalid", [error]) from None
    """
    tests = """
        import hypothesis, lib, numpy.random  # once, and not in the fork of each seed
        def test_ends(maremark_seed): lib.BROKEN and lib.end(maremark_seed)
        def test_grouped(maremark_seed):
            lib.check(lib.BROKEN)
            lib.check(maremark_seed == 1)
    """
    project.commit({"lib.py": library, "test_a.py": tests})
    project.edit("lib.py", "False", "True")
    result = project.against("--maremark-seeds=1-4", "--maremark-timeout=30", NO_TESTS)
    witnesses = {one["seed"]: one["witness"] for one in result.lines("property") if "test_ends" in one["property_id"]}
    assert witnesses == {1: "Crash#exit code 0", 2: "Crash#SIGSEGV", 3: "Timeout", 4: None}
    assert (result.code, result.reasons()) == (1, {"test_ends": "regression", "test_grouped": "witness_mismatch"})
    assert project.leftovers() == []


def test_paths_and_filters_apply_to_both_sides(project):
    tests = "import lib\ndef test_x(maremark_seed): assert lib.OK\ndef test_y(maremark_seed): assert False"
    project.commit({"lib.py": "OK = True", "a/test_a.py": tests, "b/test_b.py": tests})
    project.write({"a/test_new.py": "def test_x_new(maremark_seed): pass"})
    result = project.against(ONE, "test_a.py", "test_new.py::test_x_new", "-k", "test_x", cwd=project.path / "a")
    assert result.reasons() == {"test_x": "unaffected", "test_x_new": "new_property"}
    assert result.code == 0


@pytest.fixture(scope="module")
def debugged(tmp_path_factory):
    """A run with `--debug`, of a patch that drops one of the parent's seeds."""
    with shared_project(tmp_path_factory) as project:
        project.configure("maremark_seeds = 3,4")
        project.commit(SUITE)
        project.configure("maremark_seeds = 3")
        return project.against(NO_TESTS, "--debug", project.fresh())


def test_the_parents_settings_hold(debugged):
    assert debugged.seeds("pass") == {"test_x": [3, 4]}
    assert debugged.reasons() == {"test_x": "both_pass", "seeds": "settings_changed"}
    assert debugged.code == 11


def test_debug_keeps_the_trees_and_the_logs(debugged):
    kept = Path(re.search("are kept in (.*)", debugged.output)[1])
    assert (kept / "b/pytest.ini").read_text().endswith("maremark_seeds = 3\n")
    assert any("test session starts" in log.read_text() for log in kept.glob("*/*/log"))


def built_trees(project):
    """Returns the folders of the parent and the patch, with what they get of the checkout's ignored files."""
    source, folder = Source(project.path, ""), project.fresh()
    folder.mkdir()
    with fetching(project.path, folder) as fetcher:
        parent = check_out(source, "HEAD", "parent", folder / "a", fetcher)
        patch = check_out(source, None, "patch", folder / "b", fetcher)
    builds.complete(parent, patch, (), lambda path: path.startswith("test_"))
    return parent.folder, patch.folder


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_compiled_extension_is_never_shared_between_different_sources(project):
    project.commit(
        {
            ".gitignore": "*.so\n__pycache__",
            "pkg/one.c": "int one(void) { return 1; }",
            "pkg/__init__.py": "import ctypes\none = ctypes.CDLL(__path__[0] + '/one.so').one",
            "test_a.py": "import pkg\ndef test_x(maremark_seed): assert pkg.one() == 1",
        }
    )
    build = "cc -shared -o pkg/one.so pkg/one.c"
    project.pytester.run(*build.split())
    project.write({"README": "harmless"})
    for tree in built_trees(project):
        assert (tree / "pkg/one.so").read_bytes() == (project.path / "pkg/one.so").read_bytes()
    project.write({"pkg/one.c": "int one(void) { return 2; }"})
    refused = project.against(ONE)
    assert refused.code == 4
    assert "Set maremark_build" in refused.output
    assert "1 passed" in refused.output
    assert project.against(ONE, NO_TESTS, f"--maremark-build={build}").reasons() == {"test_x": "regression"}
    project.write({"pkg/one.c": "int one("})
    broken = project.against(ONE, NO_TESTS, f"--maremark-build={build}")
    assert broken.code == 12
    assert "maremark_build failed on the patch" in broken.output


def test_each_library_is_renewed_and_none_is_shared(tmp_path):
    for side in "ab":
        (tmp_path / side).mkdir()
        (tmp_path / side / "same.so").write_text("same")
    libraries = native.libraries_in(tmp_path / "a", tmp_path / "b")
    before = [path.stat().st_ino for path in libraries]
    native.renew(libraries)
    assert [(path.read_text(), path.stat().st_nlink) for path in libraries] == [("same", 1)] * 2
    assert all(path.stat().st_ino != old for path, old in zip(libraries, before, strict=True))


def test_no_parent_says_what_to_do(project):
    with pytest.raises(MaremarkError, match="commit first"):
        find_parent(project.path, "main", {})

    project.commit(SUITE)
    unknown = project.against(ref="trunk")
    assert unknown.code == 4
    assert "git knows no revision 'trunk'" in unknown.output

    project.git("switch", "-c", "feature")
    project.commit()
    shallow = project.outputs / "shallow"
    project.git("clone", "--depth=1", "--no-single-branch", project.path.as_uri(), shallow)
    with pytest.raises(MaremarkError, match="use that"):
        find_parent(shallow, "main", {})
    with pytest.raises(MaremarkError, match="git fetch --unshallow"):
        find_parent(shallow, "origin/main", {})


def test_a_module_that_does_not_collect_and_a_failure_that_the_parent_shares_are_told_apart(project):
    shared = {
        "test_d.py": "raise ValueError('cause\\nsee the manual')",
        "test_e.py": "def test_e(bench): bench(int, 'x')",
    }
    project.commit({**SUITE, **shared, "test_b.py": "import missing"})
    project.write({"test_b.py": "", "test_c.py": "def ("})
    result = project.against(ONE)
    assert result.reasons() == {
        "test_x": "both_pass",
        "test_b.py": "parent_collection_failed",
        "test_c.py": "collection_failed",
        "test_d.py": "collection_failed",
        "test_e": "invalid",
    }
    assert "on the parent too: ValueError: cause" in result.output
    assert result.output.count("on the parent too") == 2
    assert "SyntaxError" in result.output


def test_a_broken_environment_is_incomplete(project):
    project.commit(SUITE)
    project.configure("addopts = -p lib")
    project.commit({"lib.py": "import os\nif 'maremark-run' in __file__: raise OSError('no database')"})
    project.write({"README": "harmless"})
    result = project.against(ONE, env={"PYTHONPATH": str(project.path)})
    assert result.code == 12
    assert "no database" in result.output


def hear_sigint():
    """A job that a shell starts in the background inherits it as ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_nothing_behind(project, monkeypatch, name):
    flag = project.outputs / "hanging"
    waiting = (
        f"import time\ndef test_x(maremark_seed):\n    if maremark_seed == 2: open({str(flag)!r}, 'w'); time.sleep(99)"
    )
    project.commit({"test_a.py": waiting})
    project.write({"README": "harmless"})
    before, out = project.untouched_state(), project.fresh()
    options = "--maremark-against=main", ALL, NO_TESTS, f"--maremark-out={out}"
    process = project.start(*options, preexec_fn=hear_sigint)
    wait_until(lambda: flag.exists() and "[seed=2]" in (out / "parent.jsonl").read_text())
    process.send_signal(getattr(signal, name))
    output = process.communicate(timeout=30)[0]
    if name == "SIGKILL":
        wait_until(lambda: len(project.leftovers()) == 1)
        monkeypatch.setattr(tempfile, "tempdir", None)  # so that this process too reads the project's TMPDIR
        with scratch(project.path, keep=False):
            pass  # The next run begins so, and removes the folder of a killed one.
    else:
        assert process.returncode == 12
        assert "it was interrupted" in output
        assert "Traceback" not in output
    assert project.leftovers() == []
    assert project.untouched_state() == before
    assert '"status":"pass"' in (out / "parent.jsonl").read_text()
    assert project.freeze(out / "parent.jsonl", out / "patch.jsonl").code == 12


def test_a_clean_head_against_itself_is_wrong_use(project):
    project.commit(SUITE)
    result = project.against()
    assert result.code == 4
    assert "HEAD~1" in result.output


def test_a_conftest_that_the_patch_breaks_rejects(project):
    conftest = "from lib import OK\ndef pytest_addoption(parser): parser.addoption('--own', action='store_true')"
    project.commit({**SUITE, "conftest.py": conftest})
    project.write({"lib.py": ""})
    result = project.against(ONE, "--own")
    assert (result.code, result.decision["reasons"]) == (1, ["collection_failed"])
    assert "cannot import name 'OK'" in result.output


@pytest.mark.parametrize(
    ("failure", "code", "judged"),
    [
        ("session.exitstatus = 1", 1, "test_ordinary.py"),
        ("pytest.exit('leak', 3)", 3, "test_ordinary.py"),
        # With a property, the gate's workers end in failure too.
        ("raise ValueError('leak')", 1, "test_property.py"),
    ],
)
def test_a_session_that_fails_at_its_end_rejects(project, failure, code, judged):
    conftest = f"import lib, pytest\ndef pytest_sessionfinish(session):\n    if lib.leaks(): {failure}"
    tests = {"test_ordinary.py": "def test_y(): pass", "test_property.py": "def test_x(maremark_seed): pass"}
    project.commit({"lib.py": "def leaks(): return False", "conftest.py": conftest, judged: tests[judged]})
    project.edit("lib.py", "False", "True")
    result = project.against(ONE)
    assert (result.code, result.decision["reasons"]) == (1, ["session_failed"])
    project.write(tests)
    plain = project.record(ONE)
    assert (plain.code, plain.seeds("pass")) == (code, {"test_x": [1]})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"conftest.py": "def pytest_maremark_event(event): assert event.type != 'property'"}, "maremark itself"),
        ({"conftest.py": "def pytest_runtest_logfinish(): 1 / 0"}, "outside any test"),
        ({"lib.py": "def __getattr__(name):\n    raise OSError(28, 'No space left on device')"}, "no space left"),
    ],
)
def test_a_fault_that_is_not_the_codes_is_incomplete(project, files, cause):
    project.commit({**SUITE, **files})
    project.write({"README": "harmless"})
    result = project.against(ONE, ALL, NO_TESTS)
    assert (result.code, result.decision["decision"]) == (12, "incomplete")
    assert cause in result.output
    assert "Traceback" not in result.output


def test_an_untracked_corpus_serves_the_parents_benchmark_too(project, long_batches):
    test = """
        import lib, os, pytest
        @pytest.mark.skipif(not os.path.exists("corpus.txt"), reason="fetch it")
        def test_a(bench): bench(lambda: spend(lib.TIME))
    """
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": test, "lib.py": "TIME = 100"})
    project.write({"corpus.txt": "", "lib.py": "TIME = 300"})
    assert project.against(NO_TESTS).reasons() == {"test_a": "slower"}


def test_any_two_commits_are_compared_without_the_plugin(project):
    old, new = project.commit(SUITE), project.commit({"lib.py": "OK = False"})
    project.write({"lib.py": "the working tree plays no part"})
    script = f"""
        import pathlib, sys
        from pytest_maremark.runner.console import Progress
        from pytest_maremark.gate.compare import compare
        from pytest_maremark.runner.comparison.request import Request
        from pytest_maremark.gate.scoring import Scorer
        from pytest_maremark.settings import Invocation
        from pytest_maremark.source.trees.checkouts import Source
        from pytest_maremark.source.trees.secrets import censor_for
        here, out = pathlib.Path.cwd(), pathlib.Path({str(project.fresh())!r})
        invocation = Invocation(here, here, [{ONE!r}, "--maremark"], [], {{"seeds": "1"}}, [], None, None, False)
        helpers = dict(progress=Progress(), censor=censor_for(here, []))
        request = Request(source=Source(here, ""), invocation=invocation, out=out, **helpers)
        print(compare({old!r}, {new!r}, request, Scorer()).decision.reasons, "pytest_maremark.plugin" in sys.modules)
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True)
    assert output.splitlines()[-1] == "['regression'] False"
