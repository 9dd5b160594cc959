"""Reading pins, and choosing the file that speaks."""

import pytest

from pytest_maremark.errors import MaremarkError
from pytest_maremark.trees.checkouts import Source, check_out
from pytest_maremark.trees.dependencies import compare_pins, installed_version
from pytest_maremark.trees.locks import Pin, read_pins

NEVER, ALWAYS = "python_version < '3'", "python_version >= '3'"
TWO = '[[{0}]]\nname = "Some_Lib"\nversion = "2.0"\n{1}\n[[{0}]]\nname = "some-lib"\nversion = "1.0"\n{2}\n'
FILES = [
    (
        "uv.lock",
        TWO.format("package", f'resolution-markers = ["{NEVER}", "{ALWAYS}"]', f'resolution-markers = ["{NEVER}"]'),
    ),
    ("uv.lock", TWO.format("package", 'source = {registry = "x"}', 'source = {editable = "."}')),
    ("pylock.toml", TWO.format("packages", "marker = \"'dev' in dependency_groups\"", f'marker = "{NEVER}"')),
    ("poetry.lock", TWO.format("package", f'markers = {{main = "{ALWAYS}"}}', f'markers = "{NEVER}"')),
    ("pdm.lock", TWO.format("package", "", f'marker = "{NEVER}"')),
    ("Pipfile.lock", '{"default": {"some-lib": {"version": "==2.0"}}}'),
    (
        "requirements.txt",
        f"\ufeff# why\r\nSome_Lib[x] == 2.0 \\\r\n  --hash=sha256:ab  # via\r\nsome-lib==1.0; {NEVER}\r\n-e .\r\n",
    ),
    ("requirements.txt", "-r more/base.txt\n-r requirements.txt\n--index-url https://example.invalid\n"),
    (
        "pyproject.toml",
        '[project]\ndependencies = ["some-lib==2.0"]\n[dependency-groups]\nold = ["some-lib<2", {a = "b"}]',
    ),
    (
        "setup.py",
        "NEEDS = ['some-lib==2.0']\nsetup(install_requires=read() + NEEDS, extras_require={'a': 'some-lib<2'})",
    ),
    ("setup.py", "V = '2.0'\nsetup(install_requires=[f'some-lib=={V}', 'other>=' + found()])"),
    ("setup.py", "if NEW: A = ['b==2']\nelse: A = ['b==1']\nsetup(install_requires=A + ['some-lib==' + '2.0'])"),
    ("setup.cfg", "[options]\ninstall_requires =\n  some.lib==2.0  # why\n"),
]


@pytest.mark.parametrize(("name", "text"), FILES, ids=[name for name, _ in FILES])
def test_each_format(tmp_path, name, text):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/base.txt").write_text("some-lib==2.0")
    (tmp_path / name).write_bytes(text.encode())
    declared = read_pins(tmp_path, name)
    assert (declared.pins, declared.unread) == ({"some-lib": Pin("==2.0")}, {})


@pytest.mark.parametrize(
    "line",
    [
        "git+https://h.invalid/a/lib.git@x/y",
        "-e git+https://h.invalid/b.git@x#egg=lib",
        "https://h.invalid/lib-1.0.tar.gz",
        "./lib-1-py3-none-any.whl",
    ],
)
def test_an_address_is_a_pin(tmp_path, line):
    (tmp_path / "requirements.txt").write_text(line)
    assert [(name, bool(pin.url)) for name, pin in read_pins(tmp_path, "requirements.txt").pins.items()] == [
        ("lib", True)
    ]


def bumps(project, old, new, named=None):
    parent = project.commit(old)
    project.write(new)
    source = Source(project.path, "")
    trees = (
        check_out(source, commit, "patch", project.outputs / name) for commit, name in ((parent, "a"), (None, "b"))
    )
    return [bump.id for bump in compare_pins(*trees, named, ()).bumps]


HERE = installed_version("msgspec")
RANGE = '[project]\ndependencies = ["msgspec{}"]'


@pytest.mark.parametrize(
    ("old", "new", "named", "expected"),
    [
        ({"pyproject.toml": RANGE.format(">=0.1")}, {"pyproject.toml": RANGE.format(">=0.2")}, None, []),
        (
            {"pyproject.toml": RANGE.format("<0.2")},
            {"pyproject.toml": RANGE.format(">=0.2")},
            None,
            [f"msgspec <0.2 -> {HERE}"],
        ),
        (
            {"setup.py": "setup(install_requires=['msgspec==0.1'])"},
            {"setup.py": "setup(install_requires=['msgspec'])"},
            None,
            [f"msgspec 0.1 -> {HERE}"],
        ),
        (
            {"docs/requirements.txt": "msgspec==0.1"},
            {"docs/requirements.txt": "msgspec==0.2"},
            None,
            ["msgspec 0.1 -> 0.2"],
        ),
        (
            {"docs/requirements.txt": "msgspec==0.1", "constraints.txt": f"msgspec=={HERE}"},
            {"docs/requirements.txt": "msgspec==0.2"},
            None,
            [],
        ),
        (
            {"docs/requirements.txt": "msgspec==0.1", "constraints.txt": f"msgspec=={HERE}"},
            {"docs/requirements.txt": "msgspec==0.2"},
            ["docs/requirements.txt"],
            ["msgspec 0.1 -> 0.2"],
        ),
    ],
)
def test_what_changed(project, old, new, named, expected):
    assert bumps(project, old, new, named) == expected


def test_a_mistyped_pin_is_named_with_its_line(project):
    with pytest.raises(MaremarkError, match=r"requirements.txt:2: not a requirement"):
        bumps(project, {"requirements.txt": "a==1\nb==1"}, {"requirements.txt": "a==1\nb=2"})


def test_a_setup_script_that_the_patch_breaks_is_named_and_a_template_is_not(project):
    assert bumps(project, {"template/setup.py": "{% if a %}"}, {"template/setup.py": "{% if b %}"}) == []
    project.outputs = project.outputs / "again"
    with pytest.raises(MaremarkError, match=r"setup.py:2: "):
        bumps(project, {"setup.py": "setup()"}, {"setup.py": "setup()\n)"})
