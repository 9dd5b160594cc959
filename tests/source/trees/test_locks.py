"""Reading pins, and choosing the file that speaks."""

import pytest

from pytest_maremark.errors import MaremarkError
from pytest_maremark.source.trees.dependencies import compare_pins
from pytest_maremark.source.trees.environment import installed_version
from pytest_maremark.source.trees.installing import Installer
from pytest_maremark.source.trees.locks.pins import PinFile
from pytest_maremark.source.trees.locks.reading import read_pins
from tests.source.trees.test_checkouts import trees

NEVER, ALWAYS = "python_version < '3'", "python_version >= '3'"
TWO = '[[{0}]]\nname = "Some_Lib"\nversion = "2.0"\n{1}\n[[{0}]]\nname = "some-lib"\nversion = "1.0"\n{2}\n'
PYPI = 'source = {registry = "https://pypi.org/simple"}'
FILES = [
    ("uv.lock", TWO.format("package", PYPI, f'{PYPI}\nresolution-markers = ["{NEVER}"]')),
    ("uv.lock", TWO.format("package", PYPI, 'source = {editable = "."}')),
    ("pylock.toml", TWO.format("packages", "marker = \"'dev' in dependency_groups\"", f'marker = "{NEVER}"')),
    ("pylock.toml", TWO.format("packages", "", f"marker = \"'default' in dependency_groups and {NEVER}\"")),
    ("poetry.lock", TWO.format("package", f'markers = {{main = "{ALWAYS}"}}', f'markers = "{NEVER}"')),
    ("pdm.lock", TWO.format("package", "", f'marker = "{NEVER}"')),
    ("Pipfile.lock", '{"default": {}, "speedups": {"some-lib": {"version": "==2.0"}}}'),
    ("Pipfile", '[packages]\nsome-lib = "==2.0"\n[requires]\npython_version = "3"'),
    (
        "requirements.txt",
        f"\ufeff# why\r\nSome_Lib[x] == 2.0 \\\r\n  --hash=sha256:ab  # via\r\nsome-lib==1.0; {NEVER}\r\n-e .[a]\r\n",
    ),
    ("requirements.txt", "some-lib==2.0\r\n".encode("utf-16")),
    ("requirements.txt", "-r more/base.txt\n-r requirements.txt\n--index-url https://example.invalid\n"),
    ("pyproject.toml", '[project]\ndependencies = ["some-lib==2.0"]\n[dependency-groups]\nold = [{a = "b"}]'),
    ("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3"\nsome-lib = [{version = "1", python = "<3"}, "2.0"]'),
    (
        "pyproject.toml",
        '[project]\ndependencies = ["some-lib", "own"]\n[tool.uv]\n'
        'constraint-dependencies = ["some-lib==2.0"]\nsources.own.workspace = true',
    ),
    ("setup.py", "NEEDS = ['some-lib==2.0']\nsetup(install_requires=read() + NEEDS)"),
    ("setup.py", "V = '2.0'\nsetup(install_requires=[f'some-lib=={V}', 'other>=' + found()])"),
    ("setup.py", "if NEW: A = ['b==2']\nelse: A = ['b==1']\nsetup(install_requires=A + ['some-lib==' + '2.0'])"),
    ("setup.cfg", "[options]\ninstall_requires =\n  some.lib==2.0  # why\n"),
]


def read(folder, name):
    declared = read_pins(PinFile(folder, folder, name))
    assert declared.wrong == declared.opaque == {}
    return [entry for pins in declared.lists.values() for entry in pins.items()]


@pytest.mark.parametrize(("name", "text"), FILES, ids=[name for name, _ in FILES])
def test_each_format(tmp_path, name, text):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/base.txt").write_text("some-lib==2.0")
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    assert [(name, pin.specifier) for name, pin in read(tmp_path, name)] == [("some-lib", "==2.0")]


@pytest.mark.parametrize(
    "line",
    [
        "lib[x] @ git+ssh://git@h.invalid/a/b.git@x/y ; python_version > '3'",
        "-e git+https://h.invalid/b.git@x#egg=lib",
        "https://h.invalid/lib-1-py3-none-any.whl?token=a",
        "./lib-1-py3-none-any.whl[x]",
    ],
)
def test_an_address_is_a_pin(tmp_path, line):
    (tmp_path / "requirements.txt").write_text(line)
    assert [(name, bool(pin.url)) for name, pin in read(tmp_path, "requirements.txt")] == [("lib", True)]


def compared(project, old, new, named=None):
    project.commit(old)
    project.write(new)
    pair = trees(project)
    return compare_pins(*pair, named, (), Installer(pair[0].folder.parent)), pair


HERE = installed_version("msgspec")
RANGE = '[project]\ndependencies = ["msgspec{}"]'
FORKS = '[[package]]\nname = "msgspec"\nversion = "{}"\n[[package]]\nname = "msgspec"\nversion = "9"'
BESIDE_DOCS = {"docs/requirements.txt": "msgspec==0.1", "constraints.txt": f"msgspec=={HERE}"}


@pytest.mark.parametrize(
    ("old", "new", "named", "expected"),
    [
        ({"pyproject.toml": RANGE.format(">=0.1")}, {"pyproject.toml": RANGE.format(">=0.2")}, None, []),
        (
            {"pyproject.toml": RANGE.format("<0.2")},
            {"pyproject.toml": RANGE.format(">=0.2")},
            None,
            [f"<0.2 -> {HERE}"],
        ),
        (
            {"setup.py": "setup(install_requires=['msgspec==0.1'])"},
            {"setup.py": "setup(install_requires=['msgspec'])"},
            None,
            [f"0.1 -> {HERE}"],
        ),
        ({"docs/requirements.txt": "msgspec==0.1"}, {"docs/requirements.txt": "msgspec==0.2"}, None, ["0.1 -> 0.2"]),
        (BESIDE_DOCS, {"docs/requirements.txt": "msgspec==0.2"}, None, []),
        ({"poetry.lock": FORKS.format(HERE)}, {"poetry.lock": FORKS.format(7)}, None, [f"{HERE} -> 7"]),
        (
            {"requirements.txt": "-f wheels\nmsgspec==1", "wheels/msgspec-1-py3-none-any.whl": "old"},
            {"wheels/msgspec-1-py3-none-any.whl": "new"},
            None,
            ["1 -> 1 from another source"],
        ),
        (BESIDE_DOCS, {"docs/requirements.txt": "msgspec==0.2"}, ["docs/requirements.txt"], ["0.1 -> 0.2"]),
        (
            {"requirements.txt": f"msgspec=={HERE}"},
            {"requirements.txt": f"-i https://h.invalid\nmsgspec=={HERE}"},
            None,
            [f"{HERE} -> {HERE} from another source"],
        ),
        (
            {"requirements.txt": "msgspec==1 --hash=sha256:a"},
            {"requirements.txt": "-i https://h.invalid\nmsgspec==1 --hash=sha256:a --hash=sha256:b"},
            None,
            [],
        ),
    ],
)
def test_what_changed(project, old, new, named, expected):
    assert [bump.id.removeprefix("msgspec ") for bump in compared(project, old, new, named)[0].bumps] == expected


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ({}, ["markupsafe"]),
        ({"docs/requirements.txt": "MarkupSafe", "constraints.txt": "MarkupSafe>1"}, ["markupsafe"]),
        ({"requirements-dev.txt": "pytest-maremark"}, ["markupsafe"]),
        ({"requirements-dev.txt": "MarkupSafe"}, []),
        ({"requirements-dev.txt": "Jinja2"}, []),
        ({"requirements-dev.txt": "Jinja2==0.1"}, ["markupsafe"]),
    ],
)
def test_a_package_is_dropped_unless_something_else_installs_it(project, others, expected):
    found, _ = compared(project, {"requirements.txt": "MarkupSafe", **others}, {"requirements.txt": ""})
    assert list(found.dropped) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "-r https://h.invalid/v{}.txt"),
        ("requirements.txt", "-e ../lib-{}"),
        ("requirements/py3/base.txt", "-e ./vendor/lib-{}"),
        ("pyproject.toml", '[tool.poetry.dependencies]\nlib = "^{} || ^9"'),
        ("Pipfile.lock", '{{"default": {{"lib": {{"hg": "https://h.invalid", "ref": "{}"}}}}}}'),
    ],
)
def test_a_change_that_no_side_can_be_given_is_not_passed_over(project, name, text):
    assert list(compared(project, {name: text.format(1)}, {name: text.format(2)})[0].untested) == [name]
    assert not compared(project, {name: text.format(1)}, {"other.txt": ""})[0].untested


def test_a_mistyped_pin_is_named_with_its_line(project):
    with pytest.raises(MaremarkError, match=r"requirements.txt:2: not a requirement"):
        compared(project, {"requirements.txt": "a==1\nb==1"}, {"requirements.txt": "a==1\nb=2"})


def test_a_setup_script_that_the_patch_breaks_is_named_and_a_template_is_not(project):
    assert compared(project, {"template/setup.py": "{% if a %}"}, {"template/setup.py": "{% if b %}"})[0].bumps == []
    with pytest.raises(MaremarkError, match=r"setup.py:2: "):
        compared(project, {"setup.py": "setup()"}, {"setup.py": "setup()\n)"})


def test_what_a_dropped_package_brought_along_is_dropped_too(project):
    found, _ = compared(project, {"requirements.txt": "Jinja2"}, {"requirements.txt": ""})
    assert sorted(found.dropped) == ["jinja2", "markupsafe"]


def test_a_package_that_now_comes_from_a_folder_outside_is_not_tested_and_not_dropped(project):
    found, _ = compared(project, {"requirements.txt": "MarkupSafe"}, {"requirements.txt": "MarkupSafe @ file:///else"})
    assert (found.dropped, found.untested) == ({}, {"requirements.txt": ["MarkupSafe"]})
