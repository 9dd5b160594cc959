"""The manual's examples run, and what it lists is what the product has."""

import json
import re
import shutil
from pathlib import Path
from typing import get_args

from pytest_maremark.record.events import AnyEvent
from pytest_maremark.record.schema import schema
from pytest_maremark.settings import OPTIONS

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(language):
    return [code for text in PAGES.values() for code in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]


def test_python_blocks_run(project):
    project.write(
        {"conftest.py" if "# conftest.py" in code else f"test_{n}.py": code for n, code in enumerate(blocks("python"))}
    )
    assert project.pytest().code == 0
    result = project.record("--maremark-seeds=1")
    assert result.code == 0
    assert len(result.statuses()) >= 8
    assert re.search(r"\d+ events", result.output)


def test_the_bundled_examples_run(project):
    shutil.copytree(ROOT / "docs/examples", project.path / "examples")
    assert project.pytest().code == 0
    options = {"env": {"GEMM_SECONDS": "0.5"}}
    result = project.record("--maremark-seeds=1", "-k", "not test_tune or end_to_end", **options)
    assert result.code == 0
    assert len(result.statuses()) > 15
    assert len(result.lines("tuning")) == bool(shutil.which("cc"))


def test_the_schema_is_current():
    assert json.loads((ROOT / "docs/record.schema.json").read_text(encoding="utf-8")) == json.loads(schema())


def test_every_option_and_line_type_is_listed():
    listed = set(re.findall(r"^\| `--maremark-([\w-]+)` ", PAGES[ROOT / "docs/options.md"], re.MULTILINE))
    assert listed == {name.rstrip("_").replace("_", "-") for name in OPTIONS}
    assert all(f"`{kind.__struct_config__.tag}`" in PAGES[ROOT / "docs/record.md"] for kind in get_args(AnyEvent))


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            assert (path.parent / target).exists(), (path, target)
            assert (
                not anchor
                or f"# {anchor.replace('-', ' ')}\n" in PAGES[path.parent / target if target else path].lower()
            )
