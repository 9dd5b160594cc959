"""A user's metric, from its hook to a signed ticket."""

import pytest

from pytest_maremark import Rise
from pytest_maremark.measuring.statistics.values import compare
from pytest_maremark.record.events import Cost
from tests.projects import FAKE_CLOCK, cli
from tests.test_docs import ROOT

EXAMPLE = (ROOT / "docs/examples/conftest_with_a_metric.py").read_text(encoding="utf-8")
LIBRARY = """
    def load():
        spend(10)
        for _ in range(1):
            open(__file__).close()
"""
TESTS = """
    import lib
    def test_load(bench): bench(lib.load)
    def test_once(benchmark): benchmark.pedantic(lib.load, setup=lambda: open(__file__).close(), rounds=1)
"""


def test_the_example_rejects_a_patch_that_opens_more_files_until_it_is_signed(
    project, checks_alone, long_batches, one_core
):
    project.commit(
        {"conftest.py": EXAMPLE + FAKE_CLOCK, "lib.py": LIBRARY, "test_a.py": TESTS.partition("    def test_once")[0]}
    )
    project.edit("lib.py", "range(1)", "range(8)")
    result = project.against()
    (cost,) = result.decision["costs"]
    assert (result.code, cost["metric"], cost["parent"], cost["patch"], cost["blocks"]) == (1, "opened", 1, 8, True)
    assert "costs_more  test_load  opened: 1 -> 8 files" in result.output
    ticket = project.fresh(".yaml")
    assert cli("sign", result.record.with_name("decision.json"), "--reason=meant", "--by=me", "-o", ticket).code == 0
    assert project.freeze(result.parent, result, "--ticket", ticket).code == 0


def test_a_plain_run_shows_each_cost_without_that_of_the_setup(project):
    project.write({"conftest.py": EXAMPLE + FAKE_CLOCK, "lib.py": LIBRARY, "test_a.py": TESTS})
    assert project.record().output.count("opened: 1 files") == 2
    project.edit("conftest.py", "Rise(amount=1)", "1")
    result = project.record()
    assert (result.code, "OpenedFiles needs a name" in result.output) == (1, True)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (4, 4, []),
        (4, 5, [("costs_more", None)]),
        (2, 4, [("costs_more", None)]),
        (0, 3, [("costs_more", "reject")]),
        (9, 4, [("costs_less", None)]),
    ],
)
def test_both_parts_of_the_parents_limit_must_be_reached(before, after, expected):
    old = Cost(metric="m", implementation="f", value=before, listed_from=Rise(amount=1), blocks_from=Rise(2, 3))
    new = Cost(metric="m", implementation="f", value=after)
    assert [(found.reason, found.decision) for found in compare("b", None, {"m": [old]}, {"m": [new]})] == expected
