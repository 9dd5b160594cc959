"""Files of every released format version still open, whole."""

import datetime
import json
from pathlib import Path

import pytest

from pytest_maremark import load_policy
from pytest_maremark.cli.decisions import rescore
from pytest_maremark.gate.scoring import Scorer
from pytest_maremark.gate.tickets import review
from pytest_maremark.record import documents
from pytest_maremark.record.decision import Binding
from pytest_maremark.record.reader import read_record
from tests.projects import cli

SAMPLES = Path(__file__).parents[1] / "samples" / "mmka_1"
COSTS_OF_0_2 = SAMPLES / "costs_0_2"
"""Version 0.2.0 wrote these files, for a patch that raises a time, a peak, a growth and a count of queries."""


def test_records_open_whole(tmp_path):
    for path in SAMPLES.glob("*.jsonl"):
        record = read_record(path)
        assert not record.partial
        assert record.counts.total() == len(path.read_bytes().splitlines())
    assert cli("report", SAMPLES / "run.jsonl", tmp_path / "out.json").code == 0
    document = json.loads((tmp_path / "out.json").read_text())
    assert document["tunings"][0]["best"] == {"x": 1}
    assert document["crossovers"][0]["kind"] == "found"
    assert load_policy(SAMPLES / "policy.json").default == {"x": 0}


def test_the_decision_is_worked_out_again_and_its_ticket_covers_it(monkeypatch):
    stored, again = documents.read_decision(SAMPLES / "decision.json"), rescore(SAMPLES / "decision.json")
    assert (stored.decision, stored.reasons) == (again.decision, again.reasons)
    assert stored.reasons == ["shared_variant", "slower", "spec_changed"]
    (ticket,) = documents.read_tickets(SAMPLES / "ticket.yaml").values()
    monkeypatch.setattr(documents, "today", lambda: ticket.expires - datetime.timedelta(1))
    monkeypatch.chdir(SAMPLES)
    assert cli("freeze", "parent.jsonl", "patch.jsonl", "--contract=contract.yaml", "--ticket=ticket.yaml").code == 0


def test_a_gate_run_with_its_plan_in_its_header_is_scored():
    paths = [SAMPLES / "ordinary_tests" / f"{side}.jsonl" for side in ("parent", "patch")]
    parent, patch, decision = Scorer().of_files(*paths)
    assert (parent.partial, patch.partial) == (False, False)
    assert [one.reason for one in decision.tests] == ["regression", "already_failing", "passed"]


def test_a_ticket_that_is_bound_to_its_finding_holds_for_another_commit_of_the_same_change():
    folder = SAMPLES / "bound_ticket"
    (ticket,) = documents.read_tickets(folder / "ticket.yaml").values()
    decision = rescore(folder / "decision.json")
    assert decision.reasons == documents.read_decision(folder / "decision.json").reasons == ["slower"]
    decision.binding = Binding(parent_sha="0" * 40, patch_content="rebased")
    assert review(decision, {"ticket.yaml": ticket}, ticket.signed_on).granted


def test_a_history_opens_with_its_step_and_its_pairs(tmp_path):
    assert cli("report", SAMPLES / "history", tmp_path / "history.html").code == 0
    assert "Sum four times" in (tmp_path / "history.html").read_text(encoding="utf-8")
    (pair,) = (SAMPLES / "history" / "pairs").iterdir()
    parent, patch, decision = Scorer().of_files(pair / "parent.jsonl", pair / "patch.jsonl")
    assert (parent.partial, patch.partial) == (False, False)
    assert [round(finding.ratio) for finding in decision.benchmarks] == [4]


def test_the_costs_of_0_2_open_whole_and_score_as_they_did():
    for path in COSTS_OF_0_2.glob("*.jsonl"):
        record = read_record(path)
        assert not record.partial
        assert record.counts.total() == len(path.read_bytes().splitlines())
    stored = documents.read_decision(COSTS_OF_0_2 / "decision.json")
    again = rescore(COSTS_OF_0_2 / "decision.json")
    assert (again.decision, again.reasons, again.contract_hash) == ("reject", stored.reasons, stored.contract_hash)
    assert [cost.metric for cost in again.blocking] == ["growth", "queries", "memory", "time"]
    for old, new in zip(stored.costs, again.costs, strict=True):
        assert (new.name, new.parent, new.patch, new.causes) == (old.name, old.parent, old.patch, old.causes)


@pytest.mark.parametrize("suffix", ["md", "html"])
def test_the_costs_of_0_2_are_rendered(tmp_path, suffix):
    report = tmp_path / f"report.{suffix}"
    assert cli("report", COSTS_OF_0_2 / "patch.jsonl", report, "--parent", COSTS_OF_0_2 / "parent.jsonl").code == 0
    text = report.read_text(encoding="utf-8")
    for evidence in ("quadratic", "from customers where id", "6.68 MB", "the cache of tax_table was removed"):
        assert evidence in text


def test_a_ticket_for_the_costs_of_0_2_holds_also_after_a_rebase():
    tickets = documents.read_tickets(COSTS_OF_0_2 / "ticket.yaml")
    (ticket,) = tickets.values()
    decision = rescore(COSTS_OF_0_2 / "decision.json")
    assert review(decision, tickets, ticket.signed_on).granted
    decision.binding = Binding(parent_sha="0" * 40, patch_content="rebased")
    assert review(decision, tickets, ticket.signed_on).granted
