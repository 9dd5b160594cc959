"""A side gets exactly what its lock says, from the lock's own source, or nothing."""

import base64
import os
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from pytest_maremark.errors import TreeFailed
from pytest_maremark.source.trees import indexes
from tests.source.trees.test_locks import compared
from tests.source.trees.write_locks import INDEXES, SAMPLES, TOOLS
from tests.wheels import build_wheel, publish, publish_two_indexes, served


@pytest.fixture
def top(project, monkeypatch):
    """The machine's index is the public one."""
    publish_two_indexes(top := project.outputs)
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(top / "config"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", (top / "public").as_uri())
    monkeypatch.setenv("UV_NO_CACHE", "1")
    indexes._asked_of_pip.cache_clear()
    return top


def origin(project, files):
    """Of the `codec` that a parent with these files gets."""
    found, (parent, _) = compared(project, files, dict.fromkeys(files, ""))
    distribution = found.installer.get(parent, "codec", found.pins[0]["codec"])
    return distribution.locate_file("codec.py").read_text().split("'")[1]


def sample(tool, address):
    return {file.name: file.read_text().replace(INDEXES, address) for file in (SAMPLES / tool).iterdir()}


@pytest.mark.parametrize("with_its_lock", [True, False])
@pytest.mark.parametrize("tool", TOOLS)
def test_a_private_package_never_comes_from_the_public_index(project, top, monkeypatch, tool, with_its_lock):
    monkeypatch.setenv("UV_INDEX", (top / "public").as_uri())
    files = {name: text for name, text in sample(tool, top.as_uri()).items() if with_its_lock or "lock" not in name}
    assert origin(project, files) == "private 1"
    shutil.rmtree(os.environ["XDG_CACHE_HOME"])
    shutil.rmtree(top / "private/codec")
    with pytest.raises(TreeFailed, match="the parent needs codec==1"):
        origin(project, files)


@pytest.mark.parametrize("tool", [tool for tool in TOOLS if tool != "uv"])  # uv takes no hash from this index
def test_a_file_that_is_not_the_locks_is_refused(project, top, capsys, tool):
    publish(top / "private", "codec", "1", "ORIGIN = 'swapped'")
    with pytest.raises(TreeFailed):
        origin(project, sample(tool, top.as_uri()))
    assert "Hash mismatch" in capsys.readouterr().err


@pytest.mark.parametrize(("tool", "prefix"), [("uv", "UV_INDEX"), ("poetry", "POETRY_HTTP_BASIC")])
def test_each_tools_own_login_opens_its_index(project, top, monkeypatch, tool, prefix):
    monkeypatch.setenv(f"{prefix}_OURS_USERNAME", "me")
    monkeypatch.setenv(f"{prefix}_OURS_PASSWORD", "word")
    with served(top, f"Basic {base64.b64encode(b'me:word').decode()}") as address:
        assert origin(project, sample(tool, address)) == "private 1"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"requirements.txt": "codec==1", "requirements-gpu.txt": "-i ../outputs/private\nother==1"}, "public 1"),
        (
            {"requirements.txt": "-i ${INDEXES}/private\n-r requirements/a.txt", "requirements/a.txt": "codec==1"},
            "private 1",
        ),
        ({"requirements.txt": "--index-url=${INDEXES}/private\ncodec", "constraints.txt": "codec==1"}, "private 1"),
        ({"requirements.txt": "--extra-index-url ${INDEXES}/private\ncodec<2"}, "private 1"),
        ({"requirements.txt": "--no-index\n-f nowhere\n-f ../outputs/private/codec\ncodec==2"}, "private 2"),
        ({"requirements.txt": "../outputs/private/codec/codec-2-py3-none-any.whl"}, "private 2"),
        ({"requirements.txt": "codec==1", "uv.toml": "override-dependencies = ['codec==2']"}, "public 1"),
        (
            {
                "requirements.txt": "codec==1",
                "uv.toml": "required-version = '<0.1'\n[[index]]\nurl = '../outputs/private'",
            },
            "private 1",
        ),
    ],
)
def test_an_index_counts_for_the_files_that_name_it(project, top, monkeypatch, files, expected):
    monkeypatch.setenv("INDEXES", top.as_uri())
    assert origin(project, files) == expected


def test_pips_settings_count_as_pip_reads_them(project, top, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    (top / "pip.conf").write_text(f"[global]\nindex-url = {top}/public\n[install]\nindex_url = {top.as_uri()}/private")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(top / "pip.conf"))
    assert origin(project, {"requirements.txt": "codec==1"}) == "private 1"


@pytest.mark.parametrize("where", ["settings", "requirements"])
@pytest.mark.parametrize(("wanted", "expected"), [("codec==1", "public 1"), ("codec<3", "public 2")])
def test_the_best_wheel_for_this_python_is_taken_from_any_place(project, top, monkeypatch, where, wanted, expected):
    build_wheel(top / "links", "codec", "0.5", "ORIGIN = 'links 0.5'")
    build_wheel(top / "links", "codec", "1", "").rename(top / "links/codec-1-cp38-cp38-win_amd64.whl")
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", (top / "public").as_uri())
    if where == "settings":
        monkeypatch.setenv("PIP_FIND_LINKS", str(top / "links"))
    else:
        wanted = f"-f ../outputs/links\n{wanted}"
    assert origin(project, {"requirements.txt": wanted}) == expected


def test_what_the_machines_override_installs_instead_is_refused(project, top):
    project.write({top / "config/uv/uv.toml": "override-dependencies = ['codec==2']"})
    with pytest.raises(TreeFailed):
        origin(project, {"requirements.txt": "codec==1"})


def test_the_cache_keeps_sources_apart(project, top):
    assert origin(project, {"requirements.txt": "codec==1"}) == "public 1"
    assert origin(project, {"requirements.txt": f"-i {top.as_uri()}/private\ncodec==1"}) == "private 1"


def locked(project, text, *options):
    project.write({"pyproject.toml": f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n{text}'})
    subprocess.run([find_uv_bin(), "lock", "--quiet", f"--python={sys.executable}", *options], check=True)
    return {name: (project.path / name).read_text() for name in ("pyproject.toml", "uv.lock")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dependencies = ['codec=={}; sys_platform == \"plan9\"']", []),
        ("dependencies = ['codec=={}; python_version < \"4\"', 'codec==2; python_version >= \"4\"']", ["codec 1 -> 2"]),
        ("dependencies = ['codec']\n[tool.uv]\noverride-dependencies = ['codec=={}']", ["codec 1 -> 2"]),
        (
            "[project.optional-dependencies]\na = ['codec=={}']\nb = ['codec==2']\n"
            "[tool.uv]\nconflicts = [[{{extra = 'a'}}, {{extra = 'b'}}]]",
            ["codec 1 -> 2"],
        ),
    ],
)
def test_uv_says_which_entries_apply(project, top, text, expected):
    old, new = (locked(project, text.format(version)) for version in "12")
    assert [bump.id for bump in compared(project, old, new, ["uv.lock"])[0].bumps] == expected


def test_an_address_is_fetched_to_learn_its_name(project, top):
    library = top / "python-other"
    backend = "import shutil\ndef build_wheel(to, *_, **__): return shutil.copy('{}', to).rpartition('/')[2]"
    project.git("init", "-q", library)
    for version in "12":
        system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
        wheel = top / f"private/codec/codec-{version}-py3-none-any.whl"
        project.write({library / "inner/pyproject.toml": system, library / "inner/backend.py": backend.format(wheel)})
        for command in (["add", "."], ["commit", "-qm", version], ["tag", f"v{version}"]):
            project.git(*command, cwd=library)
    old, new = ({"requirements.txt": f"-e git+{library.as_uri()}@v{one}#subdirectory=inner"} for one in "12")
    assert [bump.name for bump in compared(project, old, new)[0].bumps] == ["codec"]
