"""Two separate runs, scored by `--maremark-freeze`."""

import json
import shutil

import pytest

from tests.projects import FAKE_CLOCK

SUITE = {
    "lib.py": "BAD = {11}",
    "test_a.py": "import lib\ndef test_x(maremark_seed):\n    assert maremark_seed not in lib.BAD",
}


def test_a_shared_failure_and_one_more_seed_is_a_proposal(project):
    project.commit(SUITE)
    parent = project.record("--maremark-seeds=11,29")
    project.commit({"lib.py": "BAD = {11, 29}"})
    patch = project.record("--maremark-seeds=11,29")
    project.write({"conftest.py": "raise SystemExit('scoring runs no code')"})
    project.configure("addopts = --option-of-conftest -n auto")
    result = project.pytest("--maremark-freeze", parent.record, patch.record, "--maremark-decision=d.json")
    decision = json.loads((project.path / "d.json").read_text())
    assert result.code == 10
    assert "on the patch alone: seed 29" in result.output
    assert result.output.splitlines()[-4:] == [
        f"contract: {decision['contract_hash']}",
        "decision: propose_freeze",
        "reasons: shared_variant",
        "lines: parent 2, patch 2",
    ]
    assert decision["line_counts"] == {"parent": 2, "patch": 2}
    assert (
        decision["properties"][0].items()
        >= {
            "id": "test_a.py::test_x",
            "parent": {"pass": 1, "fail": 1},
            "patch": {"pass": 0, "fail": 2},
        }.items()
    )
    assert "reversed" in project.freeze(patch, parent).output


def test_a_gross_slowdown_shows_between_separate_runs(project):
    project.commit(
        {
            "conftest.py": FAKE_CLOCK,
            "lib.py": "A = B = 100",
            "test_a.py": """
        import lib
        def test_a(bench): bench(lambda: spend(lib.A))
        def test_b(bench): bench(lambda: spend(lib.B))
    """,
        }
    )
    parent = project.record()
    project.commit({"lib.py": "A, B = 10_000, 110"})
    result = project.freeze(parent, project.record())
    assert result.reasons()["test_a"] == "slower"
    assert result.reasons()["test_b"] in ("unpaired", "undecided")  # the yardsticks run on the real clock
    assert "REJECT  1 of 2 checks failed; speed not judged for 1 of 2" in result.output


def install(project, site, style, source="src"):
    """What pip leaves behind for each way to install the user's checkout."""
    site.mkdir()
    record = site / "pkg-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: pkg\nVersion: 1\n")
    (record / "top_level.txt").write_text("pkg\n")
    (record / "direct_url.json").write_text(json.dumps({"url": project.path.as_uri(), "dir_info": {}}))
    package = project.path / source / "pkg"
    if style == "regular":
        shutil.copytree(package, site / "pkg")
    elif style == "path":
        (site / "pkg.pth").write_text(f"{package.parent}\n")
    else:
        (site / "pkg.pth").write_text("import pkg_finder\n")
        (site / "pkg_finder.py").write_text(
            "import sys, importlib.machinery\n"
            "class Finder:\n"
            "    def find_spec(name, path=None, target=None):\n"
            f"        place = {{'pkg': {str(package.parent)!r}}}.get(name, {str(package)!r})\n"
            "        if name.startswith('pkg'):\n"
            "            return importlib.machinery.PathFinder.find_spec(name, [place])\n"
            "sys.meta_path.insert(0, Finder)\n"
        )
    # A virtual environment of its own would take seconds; this gives the folder the same standing.
    (site / "sitecustomize.py").write_text(f"import site\nsite.addsitedir({str(site)!r})\n")
    return {"PYTHONPATH": str(site)}


IMPORTS = """
    import importlib.util, subprocess, sys
    import pkg, pkg._version

    def test_x(maremark_seed):
        assert pkg.SIDE == "parent"

    def test_subprocess(maremark_seed):
        assert subprocess.check_output([sys.executable, "-c", "import pkg; print(pkg.SIDE)"], text=True) == "parent\\n"

    def test_no_module_of_the_patch(maremark_seed):
        try:
            import pkg.added
        except ImportError:
            return
        assert False
"""


@pytest.mark.parametrize(
    ("style", "source"), [("regular", "src"), ("path", "."), ("finder", "src"), ("regular", "odd/place")]
)
def test_a_worktree_tests_its_own_code(project, style, source):
    project.write({"pytest.ini": "[pytest]", ".gitignore": "_version.py\n__pycache__"})
    project.commit({f"{source}/pkg/__init__.py": "SIDE = 'parent'", "tests/test_a.py": IMPORTS})
    project.git("worktree", "add", "--detach", project.outputs / "parent")
    project.commit({f"{source}/pkg/{name}.py": "SIDE = 'patch'" for name in ("__init__", "added", "_version")})
    env = install(project, project.outputs / "site-packages", style, source)
    parent = project.record("--maremark-seeds=1", cwd=project.outputs / "parent", env=env)
    assert parent.code == 0
    assert parent.lines("audit")[0]["checked"]
    assert set(project.freeze(parent, project.record("--maremark-seeds=1", env=env)).reasons().values()) == {
        "regression"
    }


def test_the_audit_catches_a_module_from_another_checkout(project):
    project.commit(
        {
            "pkg/__init__.py": "",
            "test_a.py": f"""
        import importlib.util, sys
        spec = importlib.util.spec_from_file_location("pkg", {str(project.path / "pkg/__init__.py")!r})
        sys.modules["pkg"] = importlib.util.module_from_spec(spec)
        def test_x(maremark_seed): pass
    """,
        }
    )
    project.git("worktree", "add", "--detach", project.outputs / "parent")
    result = project.freeze(project.record(cwd=project.outputs / "parent"), project.record())
    assert result.code == 12
    assert "imported from outside its own tree: pkg from" in result.output
