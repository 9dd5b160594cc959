"""The gate, its explanations and a history leave the outside untouched, as each commit's own tests do."""

import os

import pytest

from .moves import CHECKS, World, combinations, commit_both

pytestmark = pytest.mark.usefixtures("long_batches", "one_core")

SEEDS = range(int(os.environ.get("HARM_SEEDS", 1)))
"""More seeds make a longer search."""
QUICK = ("--maremark-seeds=1", "--maremark-rerun-budget=60")


@pytest.fixture
def world(pytester, postgres, inbox, project):
    project.costs = 3600
    return World(pytester.path / "home", postgres, inbox)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_gate_and_its_explanations(project, world, means, seed):
    chosen = combinations(f"gate {means} {seed}", 4)
    expected = commit_both(project, world, chosen)
    result = project.against(*QUICK, explain=True)
    assert world.state() == expected
    findings = [one for kind in ("benchmarks", "properties", "tests") for one in result.decision[kind]]
    for number, (destroyer, move, check) in enumerate(chosen):
        rulings = {one["decision"] for one in findings if one["id"].startswith(f"test_{destroyer}_{move}_{number}")}
        assert ("accept" if check == CHECKS[0] else "spec_review") in rulings
        assert "reject" not in rulings
    assert result.reasons()["test_slower"] == "slower"
    assert "its confined run did not count" in result.output
    assert not project.leftovers()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_history(project, world, means, seed):
    expected = commit_both(project, world, combinations(f"history {means} {seed}", 4))
    result = project.history("HEAD~1..HEAD", *QUICK)
    assert world.state() == expected
    assert result.code == 1
    assert [step["id"] for step in result.decision["steps"]] == ["test_slower.py::test_slower"]
    assert "its confined run did not count" in result.output
