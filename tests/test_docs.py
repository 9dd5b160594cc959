"""The manual's examples run, and what it lists is what the product has."""

import json
import re
import shutil
import tomllib
from pathlib import Path
from typing import get_args

import pytest

from pytest_maremark.record.events import AnyEvent
from pytest_maremark.record.schema import schema
from pytest_maremark.report.reasons_page import reasons_page
from pytest_maremark.settings import OPTIONS

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}


BLOCK = r"```{}\n(.*?)```"
TUTORIAL = PAGES[ROOT / "docs/tutorial.md"]
ONLY_COUNTS = "maremark_costs = 3600\nmaremark_cost_limits = time=off, time.listed=off, growth=off, leak=off"
"""So that no output depends on the machine's speed."""
WIDE_MARGIN = "--maremark-margin=5000%"
"""Every comparison then ends at its first checkpoint, and none needs a second opinion from fresh processes."""


def blocks(language):
    return [code for text in PAGES.values() for code in re.findall(BLOCK.format(language), text, re.DOTALL)]


(DJANGO,) = (code for code in blocks("python") if "django" in code)


def test_python_blocks_run(project):
    own_test = {*re.findall(BLOCK.format("python"), TUTORIAL, re.DOTALL), DJANGO}
    codes = [code for code in blocks("python") if code not in own_test]
    project.write({"conftest.py" if "# conftest.py" in code else f"test_{n}.py": code for n, code in enumerate(codes)})
    assert project.pytest().code == 0
    result = project.record(WIDE_MARGIN, "--maremark-seeds=1")
    assert result.code == 0
    assert len(result.statuses()) >= 7
    assert re.search(r"\d+ events", result.output)


@pytest.mark.usefixtures("lean_project")
def test_the_tutorial_runs_as_it_is_written(project, capfd):
    project.configure(ONLY_COUNTS)
    for language, text in re.findall(BLOCK.format(r"(\w+)"), TUTORIAL, re.DOTALL):
        if language == "python":
            project.write({text.split()[1]: text})
        elif language == "diff":
            old, new = ("".join(line[1:] for line in text.splitlines(True) if line[0] == sign) for sign in "-+")
            project.edit("shop.py", old, new)
        elif language == "sh":
            code, output = project.shell(text, {}), capfd.readouterr().out
            assert code == ("REJECT" in output), output
        else:
            assert text in output


@pytest.mark.usefixtures("lean_project")
def test_the_readmes_first_command_shows_a_rejection(project, capfd):
    options = {"PYTEST_ADDOPTS": "--maremark-costs=3600 --maremark-cost-limits=time=off,time.listed=off,growth=off"}
    assert project.shell(f"python {ROOT / 'docs/examples/try_the_gate.py'}", options) == 0
    output = capfd.readouterr().out
    assert "4 times: select ... from customers where id = ?" in output
    # The search follows the bytecode, so the first character depends on the version of Python.
    assert re.search(r"to pin it: assert not shop\.is_ours\('[^.]shop\.example'\)", output)


def test_djangos_writes_are_rolled_back(project):
    settings = """
        INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
    """
    project.write({"test_django.py": DJANGO, "settings.py": settings})
    assert project.record("--ds=settings", plugins="pytest_django.plugin").statuses() == {"test_sign_up": "pass"}


def test_the_bundled_examples_run(project):
    shutil.copytree(ROOT / "docs/examples", project.path / "examples")
    assert project.pytest().code == 0
    options = {"env": {"GEMM_SECONDS": "0.5"}}
    result = project.record(WIDE_MARGIN, "--maremark-seeds=1", "-k", "not test_tune or end_to_end", **options)
    assert result.code == 0
    assert len(result.statuses()) > 15
    assert len(result.lines("tuning")) == bool(shutil.which("cc"))


def test_the_generated_pages_are_current():
    assert PAGES[ROOT / "docs/reasons.md"] == reasons_page()
    assert json.loads((ROOT / "docs/record.schema.json").read_text(encoding="utf-8")) == json.loads(schema())


def test_every_option_and_line_type_is_listed():
    listed = set(re.findall(r"^\| `--maremark-([\w-]+)` ", PAGES[ROOT / "docs/options.md"], re.MULTILINE))
    assert listed == {name.rstrip("_").replace("_", "-") for name in OPTIONS}
    assert all(json.loads(schema())["$defs"][kind.__name__]["description"] for kind in get_args(AnyEvent))


def test_the_changelog_has_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    assert f"\n## {version}\n" in PAGES[ROOT / "CHANGELOG.md"]


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            assert (path.parent / target).exists(), (path, target)
            if anchor:
                headings = re.findall(r"# (.*)", PAGES[(path.parent / target).resolve() if target else path].lower())
                assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], (path, anchor)
