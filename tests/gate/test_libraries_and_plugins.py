"""The quick part of tests/quality/neighbours.py: several light libraries and plugins at once, in one project."""

import sys
from pathlib import Path

import pytest

from tests.projects import FEWEST_REPEATS
from tests.quality.environments import Environment
from tests.quality.neighbour_table import NEIGHBOURS
from tests.quality.neighbours import PATCHES, Project

LIGHT_NEIGHBOURS = ["cryptography", "aiosqlite", "pytest-asyncio", "pytest-cov", "pytest-timeout"]


@pytest.mark.parametrize("patch", PATCHES)
def test_the_gate_agrees_with_plain_pytest(patch, tmp_path):
    neighbours = [NEIGHBOURS[name] for name in LIGHT_NEIGHBOURS]
    variables = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    project = Project(tmp_path / "project", neighbours, Environment(Path(sys.executable)), variables)

    comparison = project.compare(patch, tmp_path / "results", [FEWEST_REPEATS])

    assert comparison.problems == [], comparison.gate.output
