"""A whole history in this process, with records made by hand in place of the gate's runs."""

from types import SimpleNamespace

import pytest

from pytest_maremark.gate.scoring import Scorer
from pytest_maremark.history import survey
from pytest_maremark.history.commits import CommitRange
from pytest_maremark.history.readings import Reading
from pytest_maremark.record.decision import BenchmarkFinding
from pytest_maremark.record.history import Commit
from pytest_maremark.report.history import history_lines
from pytest_maremark.source.spec.layout import SpecRules
from tests.records import benchmark_lines, load, side

WORK, LATE = "test_a.py::test_work", "test_a.py::test_late"
TIMES_BY_COMMIT = {
    "old": {WORK: 100, LATE: None},
    "slower": {WORK: 1000, LATE: 500},
    "broken": {WORK: None, LATE: None},
    "faster": {WORK: 300, LATE: 150},
}
"""A benchmark without a time fails on that commit."""


def record_of(commit):
    lines = []
    for benchmark, time in TIMES_BY_COMMIT[commit].items():
        if time is None:
            lines += benchmark_lines(benchmark, {}, status="fail")
        else:
            lines += benchmark_lines(benchmark, {"f": time}, pairs=13, blocks=4)
    return load(side(commit, {}, lines, pairing="1"))


class MadeUpRuns:
    def __init__(self, line, request):
        self.line = line
        self.request = request
        self.spec_versions = {}

    def answer(self, question, checks):
        parent = record_of(self.line.sha(question.old))
        patch = record_of(self.line.sha(question.new))
        return dict.fromkeys(checks, Reading(Scorer().of_records(parent, patch)))


@pytest.fixture
def history(monkeypatch, tmp_path):
    monkeypatch.setattr(survey, "GateRuns", MadeUpRuns)
    commits = [Commit(commit=name, subject="") for name in TIMES_BY_COMMIT]
    line = CommitRange(commits, [{"lib.py"}] * len(commits))
    return survey.survey(line, SimpleNamespace(out=tmp_path, spec_from=({}, SpecRules())))


def test_each_step_of_each_benchmark_is_found_in_either_direction(history):
    ratios = {(step.id, step.commit): step.ratio for step in history.steps}
    expected = {(WORK, "slower"): 10, (WORK, "faster"): 0.3, (LATE, "faster"): 0.3}
    assert ratios == pytest.approx(expected, rel=0.01)
    assert history.exit_code == 1


def test_a_benchmark_is_followed_from_the_first_commit_on_which_it_runs(history):
    assert {total.id: total.since for total in history.totals} == {WORK: None, LATE: "slower"}


def test_a_benchmark_with_several_findings_counts_once(monkeypatch, request):
    findings_of = Reading.findings

    def with_further_findings(reading, check):
        return [
            BenchmarkFinding(id=check, reason="result_changed", decision="spec_review", detail="1 is now 2"),
            *findings_of(reading, check),
            BenchmarkFinding(id=check, reason="more_memory", decision="reject", ratio=50),
        ]

    monkeypatch.setattr(Reading, "findings", with_further_findings)
    history = request.getfixturevalue("history")
    assert [(total.id, total.verdict) for total in history.totals] == [(WORK, "slower"), (LATE, "faster")]
    text = "\n".join(history_lines(history))
    assert text.startswith("SLOWER  1 of 2 benchmarks slower, 3 steps")
    assert text.count("step: ") == 3
    assert "result changed: 1 is now 2; more memory" in text


def test_a_commit_that_cannot_run_is_passed_over(history):
    assert [skipped.commit for skipped in history.skipped] == ["broken"]
    assert {step.since for step in history.steps if step.commit == "faster"} == {"slower"}
