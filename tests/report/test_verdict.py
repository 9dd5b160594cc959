"""The words of a verdict, for decisions that are made by hand."""

import ast

import pytest

from pytest_maremark.costs.metrics.every import metric_called
from pytest_maremark.record.decision import Decision, SuiteFinding, TestFinding
from pytest_maremark.record.events import Rise, Weighing
from pytest_maremark.record.reasons import REASONS
from pytest_maremark.report.markdown import _decision_blocks
from pytest_maremark.report.untimed import why_nothing_is_timed
from pytest_maremark.report.verdict import verdict_lines


def decided(ruling, **findings):
    return Decision(decision=ruling, contract_hash="0" * 16, line_counts={"parent": 0, "patch": 0}, **findings)


def many(number, reason, ruling):
    return [TestFinding(id=f"t.py::test_{reason}[{n}]", reason=reason, decision=ruling) for n in range(number)]


def weighed(metric, parent, patch, **fields):
    """A decision with the finding of a line that has these samples."""
    fields = {"unit": "µs", "listed_from": Rise(1.2, 10), "blocks_from": Rise(2, 1000), **fields}
    line = Weighing(check="t.py::test_a", metric=metric, function="lib.py::f", parent=parent, patch=patch, **fields)
    finding = metric_called(metric).judge(line)
    return decided(finding.decision or "accept", costs=[finding])


def test_the_tests_of_a_new_feature_are_counted_and_a_plain_accept_has_no_review_note():
    decision = decided("accept", tests=[*many(400, "passed", "accept"), *many(38, "fails_on_parent", "accept")])
    assert verdict_lines(decision) == [
        "ACCEPT  438 tests pass",
        "  38 new or edited tests show the change, since they fail on the parent",
    ]
    in_full = verdict_lines(decision, verbose=True)
    assert sum("fails_on_parent" in line for line in in_full) == 38
    assert "decision: accept" in in_full


def test_many_rows_of_one_kind_do_not_hide_the_others():
    tests = [*many(200, "regression", "reject"), *many(1, "new_test_failed", "reject"), *many(9, "test_removed", None)]
    decision = decided("reject", tests=tests)
    for text in ("\n".join(verdict_lines(decision)), "\n".join(_decision_blocks(decision, None))):
        assert text.count("test_regression[") == 10
        assert "and 190 more with regression" in text
        assert "test_new_test_failed[0]" in text
        assert "and 6 more with test_removed" in text


def test_the_headline_says_what_happened():
    failing = decided("propose_freeze", tests=[*many(2, "already_failing", "propose_freeze"), *many(1, "passed", None)])
    assert verdict_lines(failing)[0] == "ALREADY FAILING  2 checks fail with and without this patch; 1 test passes"
    assert "decision: propose_freeze" in verdict_lines(failing)

    setting = SuiteFinding(id="pytest.ini", reason="settings_changed", decision="spec_review")
    edited = decided("spec_review", suite=[setting], tests=many(2, "old_test_fails", "spec_review"))
    assert verdict_lines(edited)[0] == "NEEDS REVIEW  1 setting was changed, 2 tests were weakened"


@pytest.mark.parametrize("reason", [name for name, row in REASONS.items() if row.ruling == "spec_review"])
def test_each_reason_for_a_review_has_words_of_its_own(reason):
    decision = decided("spec_review", suite=[SuiteFinding(id="a", reason=reason, decision="spec_review")])
    assert "needs a person" not in verdict_lines(decision)[0]


@pytest.mark.parametrize(
    ("decision", "why"),
    [
        (weighed("time", [20] * 5, [140] * 5), "it adds less than 1.00 ms"),
        (weighed("time", [9000] * 5, [13000] * 5), "the limit is 2x"),
        (weighed("time", [2000] * 5, [2700, 2900, 9000, 9000, 9000]), "it was not past the limit in enough runs"),
        (weighed("time", [1000] * 5, [7000] * 5, within=10**6), "it is a small part of the calls around it"),
        (weighed("time", [1000] * 5, [7000] * 5, only_listed_since="of this"), "of this"),
        (weighed("memory", [10] * 2, [500] * 2, unit="B", blocks_from=Rise(2, 10**6)), "it adds less than 1.00 MB"),
        (weighed("queries", [2] * 2, [14] * 2, unit=""), "only a new loop of look-ups blocks"),
    ],
)
def test_a_rise_that_does_not_block_says_why(decision, why):
    assert verdict_lines(decision)[1].endswith(f"(does not block: {why})")


def test_a_parent_that_spent_no_time_has_a_zero():
    assert "0 -> 342 µs" in verdict_lines(weighed("time", [0] * 5, [342] * 5))[1]


def test_source_to_paste_is_neither_cut_nor_joined():
    source = f"def test_a_speed(bench):\n    text = {'a' * 900!r}\n    bench(f, text)"
    decision = weighed("time", [1000] * 5, [7000] * 5, benchmark=source)
    first, *others = verdict_lines(decision)[2:5]
    indent = first.index("def ")
    assert ast.dump(ast.parse("\n".join(line[indent:] for line in (first, *others)))) == ast.dump(ast.parse(source))
    assert source in "\n".join(_decision_blocks(decision, None))


def test_only_a_project_with_benchmarks_is_told_that_none_was_timed():
    assert why_nothing_is_timed(40, 0, 3, ["-m not slow"], {}) == ""
    assert "2 of them benchmarks; 3 were deselected by -m not slow" in why_nothing_is_timed(
        40, 2, 3, ["-m not slow"], {}
    )
    assert "bench_a.py" in why_nothing_is_timed(40, 0, 0, [], {"are not collected": ["bench_a.py"]})
