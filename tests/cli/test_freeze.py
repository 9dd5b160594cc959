"""Two separate runs, scored by `--maremark-freeze`."""

import json
import shutil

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


def install(project, site, name, style, source):
    """What pip leaves behind for each way to install the user's checkout."""
    record = site / f"{name}-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (record / "top_level.txt").write_text(f"{name}\n")
    (record / "direct_url.json").write_text(json.dumps({"url": project.path.as_uri(), "dir_info": {}}))
    package = project.path / source / name
    if style == "regular":
        shutil.copytree(package, site / name)
    elif style == "path":
        (site / f"{name}.pth").write_text(f"{package.parent}\n")
    else:
        (site / f"{name}.pth").write_text(f"import {name}_finder\n")
        (site / f"{name}_finder.py").write_text(
            "import sys, importlib.machinery\n"
            "class Finder:\n"
            "    def find_spec(name, path=None, target=None):\n"
            f"        place = {{{name!r}: {str(package.parent)!r}}}.get(name, {str(package)!r})\n"
            f"        if name.startswith({name!r}):\n"
            "            return importlib.machinery.PathFinder.find_spec(name, [place])\n"
            "sys.meta_path.insert(0, Finder)\n"
        )
    # A virtual environment of its own would take seconds; this gives the folder the same standing.
    (site / "sitecustomize.py").write_text(f"import site\nsite.addsitedir({str(site)!r})\n")


IMPORTS = """
    import importlib.util, subprocess, sys
    import pkg, pkg._version

    def test_pkg_itself(maremark_seed):
        assert pkg.SIDE == "parent"

    def test_pkg_in_a_subprocess(maremark_seed):
        assert subprocess.check_output([sys.executable, "-c", "import pkg; print(pkg.SIDE)"], text=True) == "parent\\n"

    def test_pkg_has_no_module_of_the_patch(maremark_seed):
        try:
            import pkg.added
        except ImportError:
            return
        assert False
"""
INSTALLED = {
    "copied": ("regular", "src"),
    "on_the_path": ("path", "."),
    "by_a_finder": ("finder", "src"),
    "from_an_odd_place": ("regular", "odd/place"),
}


def test_a_worktree_tests_its_own_code_however_that_is_installed(project):
    project.write({"pytest.ini": "[pytest]", ".gitignore": "_version.py\n__pycache__"})
    for name, (_, source) in INSTALLED.items():
        project.write({f"{source}/{name}/__init__.py": "SIDE = 'parent'"})
        project.write({f"tests/test_{name}.py": IMPORTS.replace("pkg", name)})
    project.commit()
    project.git("worktree", "add", "--detach", project.outputs / "parent")
    site = project.outputs / "site-packages"
    for name, (style, source) in INSTALLED.items():
        project.commit({f"{source}/{name}/{one}.py": "SIDE = 'patch'" for one in ("__init__", "added", "_version")})
        install(project, site, name, style, source)
    env = {"PYTHONPATH": str(site)}
    parent = project.record("--maremark-seeds=1", cwd=project.outputs / "parent", env=env)
    assert parent.code == 0
    assert parent.lines("audit")[0]["checked"]
    reasons = project.freeze(parent, project.record("--maremark-seeds=1", env=env)).reasons()
    assert list(reasons.values()) == ["regression"] * 3 * len(INSTALLED)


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
    parent = project.record("--maremark-seeds=1", cwd=project.outputs / "parent")
    result = project.freeze(parent, project.record("--maremark-seeds=1"))
    assert result.code == 12
    assert "imported from outside its own tree: pkg from" in result.output
