"""Signing a decision, and everything that a ticket does not grant."""

import datetime
import re

import pytest

from pytest_maremark.record.documents import today
from pytest_maremark.record.events import Tree
from tests.projects import FAKE_CLOCK, cli
from tests.records import benchmark_lines, save, side

TICKET = "maremark-tickets/one.yaml"


def sign(decision, days=7, *options):
    expires = today() + datetime.timedelta(days)
    return cli(
        "sign", decision, "--by", "a reviewer", "--reason", "known", "--expires", expires, "-o", TICKET, *options
    )


@pytest.mark.usefixtures("lean_project", "checks_alone")
def test_a_ticket_survives_its_commit_and_covers_no_other_patch(project):
    test = "import lib\ndef test_x(maremark_seed): assert maremark_seed not in lib.BAD"
    project.commit({"test_a.py": test, "lib.py": "BAD = [1]"})
    project.git("checkout", "-qb", "work")
    project.commit({"lib.py": "BAD = [1, 2]"})
    proposal = project.against("--maremark-seeds=1,2")
    assert proposal.code == 10
    assert "on the patch alone: seed 2" in proposal.output
    assert sign(proposal.record.with_name("decision.json")).code == 0
    project.commit()
    options = ("--maremark-seeds=1,2", "--maremark-ticket=maremark-tickets")
    covered = project.against(*options)
    assert (covered.code, covered.decision["decision"]) == (0, "propose_freeze")
    assert covered.seeds("fail") == {"test_x": [1, 2]}
    assert covered.output.count("MAY MERGE") == covered.output.count("shared_variant (covered)") == 1
    project.commit({"lib.py": "BAD = [1, 2]  # again"})
    copied = project.against(*options)
    assert copied.code == 10
    assert "signed for another patch" in copied.output


@pytest.fixture
def score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*options, shared="A...", other="....", time=10, spec="same", content="patch"):
        for name, first, second, own, text in (
            ("parent", "AA..", "....", 10, "same"),
            ("patch", shared, other, time, spec),
        ):
            lines = benchmark_lines("t.py::bench", {"f": own}, pairs=13, blocks=4)
            properties = {"t.py::shared": first, "t.py::other": second}
            tree = Tree(revision=name * 4, content=content if name == "patch" else name)
            save(tmp_path / name, side(name, properties, lines, specs={"t.py::other": text}, pairing="1", tree=tree))
        return cli("freeze", "parent", "patch", "--decision", "decision.json", *options)

    return run


@pytest.mark.parametrize(
    ("change", "code", "why"),
    [
        ({}, 0, "covered by a ticket"),
        ({"time": 12.1}, 0, "covered by a ticket"),
        ({"time": 13}, 1, "goes beyond what was signed"),
        ({"other": ".B.."}, 1, "no ticket can cover regression"),
        ({"shared": "B..."}, 1, "no ticket can cover witness_mismatch"),
        ({"spec": "looser"}, 1, "spec_changed of t.py::other is not listed"),
    ],
)
def test_a_ticket_must_cover_every_finding(score, change, code, why):
    assert score(time=12).code == 1
    assert sign("decision.json").code == 0
    result = score("--ticket", TICKET, **{"time": 12} | change)
    assert result.code == code
    assert why in result.output
    assert "decision: reject" in result.output


def test_a_ticket_for_another_patch_does_not_block_a_sound_one(score):
    assert score().code == 10
    assert sign("decision.json").code == 0
    assert score("--ticket", TICKET, shared="....", content="mended").code == 0


def test_void_tickets_grant_nothing_and_say_why(score, tmp_path):
    score()
    assert "more than 30 days" in sign("decision.json", 31).output
    assert "expired" in sign("decision.json", -1).output
    assert sign("decision.json").code == 0
    assert cli("tickets").code == 0
    assert sign("decision.json").code == score("--junitxml", TICKET).code == 4
    assert "never overwritten" in cli("report", "patch", "decision.json").output
    signed = (tmp_path / TICKET).read_text()
    assert "unsigned" in score("--ticket", "decision.json").output
    expiry = str(today() + datetime.timedelta(7))
    for old, new, why in (
        ("a reviewer", "", "unsigned"),
        ("a reviewer", "null", "unsigned"),
        (expiry, "2999-01-01", "30 days"),
        (expiry, "2020-01-01", "expired"),
    ):
        (tmp_path / TICKET).write_text(signed.replace(old, new))
        result = score("--ticket", TICKET)
        assert result.code == 10
        assert why in result.output
        assert cli("tickets").code == 1
    assert cli("tickets", "--prune").code == 0
    assert not (tmp_path / TICKET).exists()


def test_signing_needs_both_records_and_a_finding_that_may_be_covered(score, tmp_path):
    score(other="B...")
    assert "no ticket can cover regression" in sign("decision.json").output
    score()
    (tmp_path / "patch").write_bytes((tmp_path / "parent").read_bytes())
    refused = sign("decision.json")
    assert refused.code == 4
    assert "is not the record" in refused.output
    assert not (tmp_path / TICKET).exists()


@pytest.mark.usefixtures("lean_project", "checks_alone", "one_core", "long_batches")
def test_the_printed_command_signs_a_ticket_that_outlives_a_rebase_but_not_a_change_to_its_subject(project):
    tests = """
        import lib
        def test_read(bench): bench(lib.read)
        def test_write(bench): bench(lib.write)
        def test_limit(maremark_seed): assert lib.LIMIT < 5
        def test_size(maremark_seed): assert lib.size() < 5
    """
    library = "LIMIT = 1\ndef size(): return 1\ndef read(): spend(100)\ndef write(): spend(100)\n"
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": tests, "lib.py": library, "other.py": "X = 1"})
    project.git("checkout", "-qb", "work")
    project.edit("test_a.py", "< 5", "< 50")
    project.edit("lib.py", "100", "300")
    options = ("--maremark-seeds=1", "--maremark-ticket=maremark-tickets")
    blocked = project.against(*options)
    assert project.shell(re.search(r"maremark sign .*", blocked.output)[0], {}) == 0
    signed = project.freeze(blocked.parent, blocked, options[1])
    assert (signed.code, signed.decision["decision"]) == (0, "reject")

    project.commit({"CHANGELOG.md": "Slower.\n"})
    project.git("checkout", "-q", "main")
    project.commit({"other.py": "X = 2"})
    project.git("rebase", "-q", "main", "work")
    project.edit("lib.py", "write(): spend(300)", "write(): spend(299 + 1)")
    project.edit("lib.py", "return 1", "return 40")  # the old oracle held when the ticket was signed
    again = project.against(*options)
    findings = again.decision["properties"] + again.decision["benchmarks"]
    assert again.code == 1
    assert {one["id"].split("::")[1]: (one["decision"], one.get("covered", False)) for one in findings} == {
        "test_limit": ("spec_review", True),
        "test_size": ("spec_review", False),
        "test_read": ("reject", True),
        "test_write": ("reject", False),
    }
