"""`bench.tune` with a fake clock, and the policy that it exports."""

import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_maremark import load_policy
from pytest_maremark.benchmarks.tuning.space import Space
from pytest_maremark.errors import MaremarkError
from pytest_maremark.measuring.statistics.tuning import pareto
from pytest_maremark.record.events import Candidate
from tests.projects import FAKE_CLOCK, cli

TUNINGS = """
    import itertools, pytest
    from pytest_maremark import Unsupported, Workload

    def sized(n):
        return Workload(lambda rng: n)

    def timed(time):
        return lambda **point: lambda n: spend(time(n, **point)) or n

    def tune(bench, time, space, **options):
        options = {"scales": [10, 1000], "holdout": [30, 500]} | options
        return bench.tune(timed(time), space, workload=sized, oracle=lambda n: n, **options)

    def test_climbs(bench):
        space = {"x": range(40), "y": range(40), **{f"unused{i}": [0] for i in range(3)}}
        tuned = tune(bench, lambda n, x, y, **_: 100 * 1.05 ** (abs(x - 31) + abs(y - 7)), space, scales=[10])
        assert (tuned.best["x"], tuned.best["y"]) == (31, 7)
        assert tuned.confirmed

    def test_identical(bench):
        tune(bench, lambda n, x: 100, {"x": range(20)})

    def test_overfitted(bench):
        tune(bench, lambda n, x: 100 if x == 0 else 50 if n in (10, 1000) else 120, {"x": [0, 1]})

    def test_piecewise(bench):
        tune(bench, lambda n, x: [200, 50 if n < 100 else 150, 150 if n < 100 else 50][x], {"x": [0, 1, 2]})

    def test_lookup(bench):
        time = lambda n, x: [200, 150 if n == 100 else 50, 50 if n == 100 else 150][x]
        tune(bench, time, {"x": [0, 1, 2]}, scales=[10, 100, 1000])

    def test_wins_only_where_searched(bench):
        time = lambda n, x: 100 if x == 0 else 500 if n == 30 else 20 if (n == 100) == (x == 2) else 90
        tuned = tune(bench, time, {"x": [0, 1, 2]}, scales=[10, 100, 1000], holdout=[30])
        assert tuned.best == tuned.policy.choose(30) == {"x": 0} and tuned.policy.choose(100.0) == {"x": 2}

    def test_opaque(bench):
        tuned = tune(bench, lambda n, x: 100 * len(x), {"x": [b"ab", b"a"]})
        assert tuned.best == {"x": b"a"}
        assert tuned.confirmed

    def test_cost_breaks_a_tie(bench):
        tune(bench, lambda n, x: [200, 100.5, 100, 10][x], {"x": range(4)}, cost=lambda x: x * 10, max_cost=20)

    def test_budget(bench):
        huge = {name: range(1000) for name in "xyz"}
        tune(bench, lambda n, x, y, z: 2000 - x, huge, max_candidates=30, max_measurements=700)

    def test_bad_candidates(bench):
        def build(kind):
            calls = itertools.count()
            if kind == "unbuildable":
                raise OSError("no compiler")
            if kind == "uninstalled":
                pytest.importorskip("no_such_library")
            def run(n):
                spend({"plain": 100, "good": 60}.get(kind, 20))
                if kind == "unsupported":
                    raise Unsupported("too small")
                if kind == "dies" and next(calls) > 30:
                    raise MemoryError
                late = kind == "goes_wrong" and next(calls) > 30
                return n + (kind == "wrong" or late or (kind == "wrong_held_out" and n == 30))
            return run
        kinds = "forbidden plain unbuildable uninstalled wrong unsupported dies goes_wrong wrong_held_out good".split()
        allowed = lambda kind: kind != "forbidden"
        bench.tune(build, {"kind": kinds}, where=allowed, workload=sized, scales=[10], holdout=[30])
"""


def tunings(result):
    out = result.record.with_suffix(".json")
    assert cli("report", result.record, out).code == 0
    return {one["case"].split("::")[1]: one for one in json.loads(out.read_text())["tunings"]}


def test_search_confirmation_and_policies(project):
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": TUNINGS})
    result = project.record(f"--maremark-report={project.outputs / 'page.html'}")
    assert result.code == 0
    found = tunings(result)
    assert {name: (one["confirmed"], one["policy"]["kind"]) for name, one in found.items()} == {
        "test_climbs": (True, "global"),
        "test_identical": (False, "fallback"),
        "test_overfitted": (False, "fallback"),
        "test_piecewise": (True, "piecewise"),
        "test_lookup": (True, "lookup"),
        "test_wins_only_where_searched": (True, "lookup"),
        "test_opaque": (True, "global"),
        "test_cost_breaks_a_tie": (True, "global"),
        "test_budget": (True, "global"),
        "test_bad_candidates": (True, "global"),
    }
    assert found["test_climbs"]["best"] == {"x": 31, "y": 7, "unused0": 0, "unused1": 0, "unused2": 0}
    assert found["test_bad_candidates"]["best"] == {"kind": "good"}
    assert len(found["test_climbs"]["candidates"]) < 160
    assert found["test_identical"]["exhaustive"]
    assert found["test_identical"]["best"] == {"x": 0}
    assert found["test_overfitted"]["best"] == {"x": 0}
    assert "keep the default: x=0" in result.output
    assert "slower than the default at 30" in found["test_overfitted"]["policy"]["reason"]
    tie = found["test_cost_breaks_a_tie"]
    assert tie["best"] == {"x": 1}
    assert [one["id"] for one in tie["pareto"]] == ["x=0", "x=1", "x=2"]
    assert tie["candidates"][-1]["status"] == "over_cost"
    assert len(found["test_budget"]["candidates"]) <= 30
    assert found["test_budget"]["measurements"] <= 700
    bad = {one["parameters"]["kind"]: one for one in found["test_bad_candidates"]["candidates"]}
    assert {kind: one["status"] for kind, one in bad.items()} == {
        **dict.fromkeys(["good", "plain"], "scored"),
        **dict.fromkeys(["wrong", "dies", "goes_wrong", "wrong_held_out"], "invalid"),
        **dict.fromkeys(["unbuildable", "uninstalled"], "build_failed"),
        "unsupported": "unsupported",
    }
    assert [kind for kind, one in bad.items() if one["score"]] == ["good", "plain"]
    assert not any(line["valid"] for line in result.lines("observation") if line["implementation"] == "kind=dies")
    assert "frontier" in (project.outputs / "page.html").read_text()

    # The confirmation's datasets are none of the search's.
    lines = [line for line in result.lines("observation") if "piecewise" in line["case"] and line["dataset_id"]]
    searched, fresh = (
        {one["dataset_id"] for one in lines if one["phase"] == p} for p in ("exploratory", "confirmatory")
    )
    assert len(searched) == 2
    assert len(fresh) == 4
    assert not searched & fresh

    path = project.outputs / "policy.json"
    assert "name one with --case" in cli("policy", result.record, "-o", path).output
    assert "cannot hold the values of 'x'" in cli("policy", result.record, "--case", "test_opaque", "-o", path).output
    assert cli("policy", result.record, "--case", "test_piecewise", "-o", path).code == 0
    assert [load_policy(path).choose(n)["x"] for n in (1, 499, 500, 10**6)] == [1, 1, 2, 2]
    assert cli("policy", result.record, "--case", "test_lookup", "-o", path).code == 0
    assert [load_policy(path).choose(n)["x"] for n in (10, 100, 101)] == [1, 2, 1]
    saved = json.loads(path.read_text())
    saved["environment"]["cpu"] = "another"
    path.write_text(json.dumps(saved))
    elsewhere = load_policy(path)
    assert (elsewhere.kind, elsewhere.choose(100)) == ("fallback", {"x": 0})
    assert "another" in elsewhere.reason
    path.write_text("[]")
    with pytest.raises(MaremarkError, match="not a policy"):
        load_policy(path)


def test_plain_pytest_and_the_gate_use_only_the_default(project, short_windows):
    test = """
        import lib
        def test_tune(bench):
            def build(x):
                assert x == 1
                return lambda n: spend(lib.TIME) or n + lib.OFF * (n == 7)
            tuned = bench.tune(build, {"x": [1, 2]}, workload=lambda n: n, scales=[5], holdout=[7], oracle=lambda n: n)
            assert tuned.best == {"x": 1} and not tuned.confirmed
    """
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": test, "lib.py": "TIME, OFF = 100, 0"})
    assert project.pytest().code == 0
    project.edit("lib.py", "100", "300")
    assert project.against("--maremark-tests=off").reasons() == {"test_tune": "slower"}
    project.edit("lib.py", ", 0", ", 1")
    wrong = project.record()
    assert wrong.code == 1
    assert "default is wrong against the oracle" in wrong.output
    assert not wrong.lines("tuning")


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers())
def test_neighbours_are_valid_and_one_step_away(sizes, seed):
    space = Space({f"p{i}": range(size) for i, size in enumerate(sizes)}, lambda **point: sum(point.values()) != 2)
    point = next(space.sampled(random.Random(seed)))
    every = space.listed(1000)
    one_step = {other for other in every if sum(abs(a - b) for a, b in zip(point, other, strict=True)) == 1}
    assert set(space.neighbours(point)) == one_step
    assert len(set(map(space.id, every))) == len(every)


def test_an_id_stays_when_the_space_changes():
    assert Space({"a": [1, 2], "b": [(4, 8)]}, None).id((1, 0)) == Space({"b": [0, (4, 8)], "a": [2]}, None).id((1, 0))


@pytest.mark.parametrize("values", [{1, 2}, "ab", [], [1, 1], 3])
def test_values_must_be_ordered_and_distinct(values):
    with pytest.raises((TypeError, ValueError), match="'a'"):
        Space({"a": values}, None)


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, unique=True))
def test_the_frontier_is_what_nothing_dominates(points):
    lines = [Candidate(id=str(one), parameters={}, status="scored", cost=one[0], score=one[1]) for one in points]
    best = {one for one in points if not any(o != one and o[0] <= one[0] and o[1] <= one[1] for o in points)}
    assert {(one.cost, one.score) for one in pareto(lines)} == best


@pytest.mark.parametrize(("old", "new"), [(r'"threads": (\d+)', r'"threads": "\1"'), (r'"x": 1', r'"x": "1"')])
def test_a_policy_whose_numbers_became_text_is_refused(tmp_path, old, new):
    text = (Path(__file__).parents[1] / "samples/mmka_1/policy.json").read_text(encoding="utf-8")
    (tmp_path / "policy.json").write_text(re.sub(old, new, text), encoding="utf-8")
    with pytest.raises(MaremarkError, match=r"policy.json:\d+: \w+ is the text"):
        load_policy(tmp_path / "policy.json")
