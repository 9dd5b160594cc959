"""The manual's examples run, and what it lists is what the product has."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import get_args

import pytest
import yaml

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
    options = {"env": {"GEMM_SECONDS": "3"}}
    result = project.record("--maremark-seeds=1", "-k", "not test_tune or end_to_end", **options)
    assert result.code == 0
    assert len(result.statuses()) > 15
    assert len(result.lines("tuning")) == bool(shutil.which("cc"))


def test_the_workflow_judges_a_patch(project, tmp_path):
    github, gitlab = map(yaml.safe_load, blocks("yaml"))
    base = project.commit({"test_a.py": "import lib\ndef test_a(maremark_seed): assert lib.X", "lib.py": "X = 1"})
    project.commit({"lib.py": "X = 0"})
    judge, report = (step["run"] for step in github["jobs"]["gate"]["steps"] if "name" in step)
    variables = {"BASE": base, "CI_MERGE_REQUEST_DIFF_BASE_SHA": base, "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    assert [project.shell(script, variables) for script in (judge, report)] == [1, 0]
    assert (tmp_path / "summary").read_text().strip().startswith("## REJECT")
    shutil.rmtree(project.path / "gate")
    assert project.shell("\n".join(gitlab["maremark"]["script"][1:]), variables) == 1
    assert {"parent.jsonl", "patch.jsonl", "report.html", "junit.xml"} < {p.name for p in project.path.glob("gate/*")}


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_passes_actionlint():
    assert subprocess.run(["actionlint", "-"], input=blocks("yaml")[0], text=True).returncode == 0


def test_the_schema_is_current():
    assert json.loads((ROOT / "docs/record.schema.json").read_text(encoding="utf-8")) == json.loads(schema())


def test_every_option_and_line_type_is_listed():
    listed = set(re.findall(r"^\| `--maremark-([\w-]+)` ", PAGES[ROOT / "docs/options.md"], re.MULTILINE))
    assert listed == {name.replace("_", "-") for name in OPTIONS}
    assert all(f"`{kind.__struct_config__.tag}`" in PAGES[ROOT / "docs/record.md"] for kind in get_args(AnyEvent))


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            assert (path.parent / target).exists(), (path, target)
            assert (
                not anchor
                or f"# {anchor.replace('-', ' ')}\n" in PAGES[path.parent / target if target else path].lower()
            )
