"""Each tree is what it claims to be, and making it disturbs nothing of the user's."""

import os
import shutil

import pytest

from pytest_maremark.errors import CannotRun, MaremarkError, NeedsABuild
from pytest_maremark.source.trees import builds, git, ignored, scratch
from pytest_maremark.source.trees.checkouts import Source, check_out
from pytest_maremark.source.trees.objects import fetching


def trees(project, command=(), repository=None, parent="HEAD"):
    source, space = Source(repository or project.path, ""), project.fresh()
    space.mkdir()
    with fetching(source.repository, space) as fetcher:
        sides = ((parent, "parent", "a"), (None, "patch", "b"))
        pair = [check_out(source, commit, side, space / name, fetcher) for commit, side, name in sides]
    builds.complete(*pair, command, lambda path: path.startswith("tests/"))
    return pair


def texts(pair, path):
    return [(one.folder / path).read_text() if (one.folder / path).exists() else None for one in pair]


def every_file(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def add_submodule(project, name="vendored"):
    library = project.fresh()
    library.mkdir()
    (library / "inner.c").write_text("old")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        project.git(*command, cwd=library)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library, name)
    project.commit()


@pytest.mark.parametrize(
    "hide",
    [
        ("update-index", "--assume-unchanged", "lib.py", "gone.py"),
        ("update-index", "--skip-worktree", "lib.py", "gone.py"),
        ("-c", "core.ignoreStat=true", "update-index", "--really-refresh", "lib.py", "gone.py"),
    ],
)
def test_an_edit_that_the_index_overlooks_is_part_of_the_patch(project, hide):
    project.commit({"lib.py": "old", "gone.py": "old"})
    project.git(*hide)
    project.write({"lib.py": "new"})
    (project.path / "gone.py").unlink()
    pair = trees(project)
    assert (texts(pair, "lib.py"), texts(pair, "gone.py")) == (["old", "new"], ["old", None])
    assert pair[1].tree.dirty


@pytest.mark.parametrize("patterns", [["kept/inner"], ["--no-cone", "/*", "!/left/", "!/gone/", "!/kept/other/"]])
def test_what_a_sparse_checkout_leaves_out_is_in_neither_tree_and_was_not_deleted(project, patterns):
    project.commit({"kept/inner/a": "a", "kept/inner/old": "", "kept/other/c": "c", "left/b": "b", "gone/d": "d"})
    project.git("rm", "-rq", "gone", "kept/inner/old")
    project.commit()
    project.git("sparse-checkout", "set", *patterns)
    pair = trees(project, parent="HEAD~1")
    assert [texts(pair, path) for path in ("left/b", "gone/d", "kept/other/c")] == [[None, None]] * 3
    assert (texts(pair, "kept/inner/a"), texts(pair, "kept/inner/old")) == (["a", "a"], ["", None])
    assert not pair[1].tree.dirty


@pytest.mark.parametrize("left_out", ["blob:none", "tree:0"])
def test_what_a_partial_clone_lacks_comes_in_one_fetch_and_stays_out_of_it(project, monkeypatch, left_out):
    project.commit({f"data/{number}": f"old {number}" for number in range(20)})
    project.commit({f"data/{number}": f"new {number}" for number in range(20)})
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", f"--filter={left_out}", project.path.as_uri(), clone := project.fresh())
    before = every_file(clone)
    monkeypatch.setenv("GIT_TRACE", str(trace := project.fresh()))
    assert texts(trees(project, repository=clone, parent="HEAD~1"), "data/7") == ["old 7", "new 7"]
    assert trace.read_text().count("built-in: git fetch") <= 2
    assert every_file(clone) == before
    shutil.rmtree(project.path / ".git")
    with pytest.raises(CannotRun, match="partial clone lacks 20" if "blob" in left_out else "fetch"):
        trees(project, repository=clone, parent="HEAD~1")


def test_a_shallow_submodule_gets_the_parents_commit_and_stays_as_it_is(project):
    add_submodule(project)
    library = project.git("remote", "get-url", "origin", cwd=project.path / "vendored")
    project.write({f"{library}/inner.c": "new"})
    project.git("commit", "-qam", "second", cwd=library)
    project.git("pull", "-q", cwd=project.path / "vendored")
    project.git("submodule", "set-url", "vendored", f"file://{library}")
    project.commit()
    shallow = ("-c", "protocol.file.allow=always", "clone", "-q", "--recurse-submodules", "--shallow-submodules")
    project.git(*shallow, project.path, clone := project.fresh())
    before = every_file(clone)
    assert texts(trees(project, repository=clone, parent="HEAD~1"), "vendored/inner.c") == ["old", "new"]
    assert every_file(clone) == before


def test_no_file_is_in_two_trees(project):
    project.commit({".gitignore": "big.bin\n*.so", "lib.py": "open('big.bin')"})
    project.write({"same.so": "x"})
    with (project.path / "big.bin").open("wb") as file:
        file.truncate(ignored.LARGE_BYTES + 1)
    parent, patch = trees(project)
    every = (parent, patch, patch.with_files_of(parent, [], "c", with_bytecode=True))
    assert {(tree.folder / name).stat().st_nlink for tree in every for name in ("big.bin", "same.so", "lib.py")} == {1}


def test_the_folder_of_a_run_lies_outside_the_repository_and_goes_whatever_its_modes(project, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(project.path))
    with scratch.scratch(project.path) as folder:
        assert not folder.is_relative_to(project.path)
        (folder / "a/b/c").mkdir(parents=True)
        (folder / "a/b").chmod(0)
        (folder / "a").chmod(0o555)
    assert not folder.exists()


def test_nothing_is_written_to_the_checkout_or_its_repository(project):
    project.commit({"lib.py": "old\n", ".gitattributes": "* text eol=crlf"})
    project.git("config", "core.safecrlf", "false")
    add_submodule(project)
    project.git("config", "core.safecrlf", "true")
    project.write({"lib.py": "new\n", ".env": "TOKEN=1\n", "vendored/inner.c": "new"})
    before = every_file(project.path)
    pair = trees(project)
    assert every_file(project.path) == before
    assert (texts(pair, ".env"), texts(pair, "vendored/inner.c")) == ([None, "TOKEN=1\n"], ["old", "new"])
    assert pair[0].tree.native != pair[1].tree.native


def test_a_filter_that_needs_the_users_git_directory_works(project):
    project.git("config", "filter.secret.smudge", "test -f .git/key && tr a-z A-Z")
    project.git("config", "filter.secret.clean", "tr A-Z a-z")
    project.git("config", "filter.secret.required", "true")
    project.commit({".git/key": "", ".gitattributes": "secret filter=secret", "secret": "OLD"})
    project.write({"secret": "NEW"})
    assert texts(trees(project), "secret") == ["OLD", "NEW"]


def test_a_tree_knows_its_commit_and_tags(project, monkeypatch):
    project.commit()
    project.git("tag", "-a", "v1", "-m", "one")
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    assert project.git("describe", cwd=trees(project)[0].folder) == "v1"


def test_a_checkout_with_a_separate_git_directory_is_known_as_one(project):
    project.commit()
    project.git("init", "-q", "--separate-git-dir", project.fresh())
    assert trees(project)[0].import_pins().others == [str(project.path)]


def test_ignored_data_is_copied_but_not_environments_or_large_files_that_nothing_names(project, monkeypatch):
    monkeypatch.setattr(ignored, "LARGE_BYTES", 10)
    project.commit({".gitignore": "corpus/\nsmall\nheap/\nenv/", "lib.py": "open('corpus/a')"})
    project.write({"corpus/a": "x" * 99, "small": "x", "heap/b": "x" * 99, "env/pyvenv.cfg": ""})
    pair = trees(project)
    (pair[0].folder / "small").write_text("changed by a test")
    assert (project.path / "small").read_text() == "x"
    assert [texts(pair, path)[1] for path in ("corpus/a", "small", "heap/b", "env")] == ["x" * 99, "x", None, None]


def test_links_lead_to_the_trees_own_files_or_to_where_they_led(project):
    project.write({"own.txt": "old", "../outside.txt": "outside"})
    (project.path / "absolute").symlink_to(project.path / "own.txt")
    (project.path / "roundabout").symlink_to("../project/own.txt")
    (project.path / "leaving").symlink_to("../outside.txt")
    project.commit()
    project.write({"own.txt": "new"})
    pair = trees(project)
    assert texts(pair, "absolute") == texts(pair, "roundabout") == ["old", "new"]
    assert texts(pair, "leaving") == ["outside", "outside"]


def test_the_overlay_never_writes_through_a_link(project):
    project.write({"../corpus/a.txt": "the only copy", "tests/test_a.py": ""})
    (project.path / "tests/data").symlink_to(project.path.parent / "corpus")
    project.commit()
    (project.path / "tests/data").unlink()
    project.write({"tests/data/a.txt": "new"})
    parent, patch = trees(project)
    mixed = (
        parent.with_files_of(patch, ["tests/data/a.txt"], "c"),
        patch.with_files_of(parent, parent.differing(patch), "d"),
    )
    assert texts(mixed, "tests/data/a.txt") == ["new", "the only copy"]
    assert (project.path.parent / "corpus/a.txt").read_text() == "the only copy"


GENERATING = {
    ".gitignore": "_gen.py\n_version.py\n*_pb2.py",
    "pkg/__init__.py": "from . import _gen, core, wire_pb2",
    "pkg/core.py": "",
    "pkg/fields.py": "",
    "gen.py": "import pkg.fields\nopen('pkg/_gen.py', 'w').write(open('template.txt').read())",
    "template.txt": "",
    "proto/wire.proto": "",
    "pkg/_gen.py": "",
    "pkg/_version.py": "",
    "pkg/wire_pb2.py": "",
}


@pytest.mark.parametrize("path", ["gen.py", "template.txt", "pkg/fields.py", "proto/wire.proto"])
def test_generated_code_is_not_shared_when_its_source_may_have_changed(project, path):
    project.commit(GENERATING)
    project.write({path: GENERATING.get(path, "") + "\n# changed"})
    with pytest.raises(CannotRun, match=f"changes {path}.*maremark_build"):
        trees(project)


@pytest.mark.parametrize("path", ["pkg/core.py", "README.md", "pyproject.toml", "tests/data.json", "Makefile"])
def test_generated_code_is_shared_otherwise(project, path):
    project.commit(GENERATING)
    project.write({path: "# changed"})
    assert texts(trees(project), "pkg/_gen.py") == ["", ""]


def test_a_new_translation_does_not_stop_the_run(project):
    project.commit({".gitignore": "*.mo", "pkg/__init__.py": "", "pkg/eu/messages.po": "", "pkg/eu/messages.mo": "x"})
    project.write({"pkg/eu/messages.po": "# changed"})
    assert texts(trees(project), "pkg/eu/messages.mo") == ["x", "x"]


@pytest.mark.parametrize("use", ["try:\n    from .local import *\nexcept ImportError: pass", "from pkg import local"])
@pytest.mark.parametrize("path", ["pkg/page.html", "manage.py", "pkg/local.py.example"])
def test_an_ignored_module_that_a_person_wrote_is_shared(project, use, path):
    project.commit({".gitignore": "local.py", "pkg/__init__.py": use, "pkg/local.py": "DEBUG = 1"})
    project.write({path: "if __name__ == '__main__': pass"})
    assert texts(trees(project), "pkg/local.py") == ["DEBUG = 1"] * 2


WRITES_THROUGH_A_HELPER = """
def emit(path, text):
    with open(path, mode="w") as file:
        file.write(text)
emit(os.path.join(HERE, "pkg", "made.py"), open("rules.txt").read())
"""
WRITES_MANY = "for file in Path().glob('*.txt'): (HERE / 'pkg' / f'{file.stem}.py').write_text('')"
MAKEFILE = "OUT = pkg/made.py\n$(OUT): rules.txt\n\tcompile $< $@\nlint:\n\tcheck other.txt\n"


@pytest.mark.parametrize(
    "evidence",
    [
        {"pkg/made.py": "# Generated from rules.txt by a tool"},
        {"pkg/made.py": '"""Generated by tool.py."""', "tool.py": "import helper", "helper.py": "read('rules.txt')"},
        {"pkg/made.py": "# generated", "tool.py": WRITES_MANY},
        {"tool.py": WRITES_THROUGH_A_HELPER},
        {"tool.py": "OUT = 'pkg/made.py'\nsubprocess.run(['compile', 'rules.txt', '-o', OUT])"},
        {"Makefile": MAKEFILE},
        {"build.sh": "python -m tool > pkg/made.py", "tool.py": "print(open('rules.txt').read())"},
    ],
)
def test_only_proof_that_a_module_is_made_from_a_changed_file_stops_the_run(project, evidence):
    project.commit({".gitignore": "made.py", "pkg/__init__.py": "", "pkg/made.py": "", "rules.txt": "", **evidence})
    project.write({"pkg/page.html": "new"})
    trees(project)
    project.write({"rules.txt": "new"})
    with pytest.raises(CannotRun, match=r"changes rules\.txt"):
        trees(project)


def test_a_generator_may_read_a_whole_folder(project):
    project.commit({**GENERATING, "gen.py": "open('pkg/_gen.py', 'w').write(str(os.listdir('schemas')))"})
    project.write({"schemas/user.json": "{}"})
    with pytest.raises(CannotRun, match="changes schemas"):
        trees(project)


def test_only_the_rule_that_makes_a_module_counts_in_a_makefile(project):
    project.commit({".gitignore": "made.py", "pkg/__init__.py": "", "pkg/made.py": "", "Makefile": MAKEFILE})
    project.write({"other.txt": "new", "Makefile": MAKEFILE.replace("check", "check -v")})
    trees(project)
    project.write({"Makefile": MAKEFILE.replace("compile", "compile -O")})
    with pytest.raises(CannotRun, match="changes Makefile"):
        trees(project)


@pytest.mark.parametrize(
    ("name", "text", "edited", "edit"),
    [
        ("pkg/_pkg_version.py", "# generated\nversion = '1'", "pkg/words.txt", "new"),
        ("pkg/_meta.py", "__version__ = '1'", "setup.py", "open('pkg/_meta.py', 'w')"),
        ("pkg/VERSION", "1", "setup.py", "open('pkg/VERSION', 'w')"),
        ("pkg/config.json", "{}", "pkg/config.yaml", "new"),
        ("pkg/config.json", "{}", "pkg/config.py", "open('config.json')\nopen('log', 'w').write('')"),
        ("pkg/local.py", "# Copied from local.py.in", "pkg/local.py.in", "new"),
        ("pkg/local.py", "DEBUG = 1", "Dockerfile", "COPY pkg/local.py /app\nRUN echo > other.py"),
    ],
)
def test_a_version_file_or_local_configuration_is_shared(project, name, text, edited, edit):
    project.commit({".gitignore": name, "pkg/__init__.py": "", name: text})
    project.write({edited: edit})
    pair = trees(project)
    assert texts(pair, name) == [text, text]
    assert not pair[1].notes


def test_a_generated_module_of_unknown_origin_is_shared_and_named(project):
    project.commit({".gitignore": "made.py", "pkg/__init__.py": "", "pkg/made.py": "# generated"})
    project.write({"rules.txt": "new"})
    assert "pkg/made.py" in trees(project)[1].notes[0]


@pytest.mark.parametrize(
    ("compiled", "edits", "is_shared"),
    [
        ("pkg/fast.so", {"setup.py": "setup(version='2', ext_modules=[FAST])"}, True),
        ("pkg/fast.so", {"docs/sample.c": ""}, True),
        ("node_modules/image/libimage.so", {"pkg/fast.c": ""}, True),
        ("pkg/fast.so", {"setup.py": "setup(version='1', ext_modules=[FASTER])"}, False),
        ("pkg/fast.so", {"vendor/zip.h": ""}, False),
        ("build/libfast.so", {"fast.c": ""}, False),
    ],
)
def test_compiled_code_needs_a_build_only_for_a_change_that_can_reach_it(project, compiled, edits, is_shared):
    files = {"pkg/__init__.py": "load('fast')", "setup.py": "setup(version='1', ext_modules=[FAST])"}
    project.commit({".gitignore": "*.so", compiled: "built", **files})
    project.write(edits)
    if is_shared:
        assert texts(trees(project), compiled) == ["built", "built"]
    else:
        with pytest.raises(NeedsABuild):
            trees(project)


def test_a_cache_that_the_patch_may_change_is_made_anew_by_each_tree(project):
    project.commit({".gitignore": "*.db", "pkg/__init__.py": "open('rates.db', 'w')", "pkg/rates.db": "stale"})
    project.write({"pkg/other.py": ""})
    assert texts(trees(project), "pkg/rates.db") == ["stale"] * 2
    project.write({"pkg/__init__.py": "open('rates.db', 'w').close()"})
    assert texts(trees(project), "pkg/rates.db") == [None] * 2


def test_a_script_named_like_an_installed_library_does_not_hide_it(project):
    project.commit({"src/yaml.py": "print(1)", "src/json5/__init__.py": "print(2)", "src/mine.py": ""})
    assert list(trees(project)[0].import_pins().packages) == ["mine"]


def test_a_build_makes_each_trees_own_code_even_inside_a_git_hook(project, monkeypatch):
    script = "import os\nopen('pkg/_gen.py', 'w').write(open('template.txt').read() + os.environ.get('GIT_DIR', ''))"
    project.commit({**GENERATING, "gen.py": script, "template.txt": "old"})
    project.write({"template.txt": "new"})
    monkeypatch.setenv("GIT_DIR", str(project.path / ".git"))
    assert texts(trees(project, ["python", "gen.py"]), "pkg/_gen.py") == ["old", "new"]


def test_an_unfinished_merge_is_judged_against_what_it_merges(project):
    project.commit()
    project.git("switch", "-qc", "work")
    project.commit({"mine": ""})
    project.git("switch", "-q", "main")
    theirs = project.commit({"theirs": ""})
    project.git("switch", "-q", "work")
    project.git("merge", "--no-commit", "main")
    assert git.merge_base(project.path, "main") == theirs


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root can give a folder away")
def test_a_refused_repository_is_not_taken_for_none(project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    shutil.chown(project.path, 12345)
    with pytest.raises(MaremarkError, match=r"safe\.directory"):
        git.top_level(project.path)
