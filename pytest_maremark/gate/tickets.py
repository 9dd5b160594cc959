"""What a ticket may cover, and whether the tickets at hand cover a decision."""

import datetime
from collections.abc import Mapping

from msgspec import structs

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.decision import (
    MAX_TICKET_DAYS,
    BenchmarkFinding,
    CostFinding,
    Cover,
    Decision,
    Finding,
    PropertyFinding,
    TestFinding,
    Ticket,
    TicketReview,
)
from pytest_maremark.record.events import OldSpec
from pytest_maremark.record.reasons import cover_for
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.record.text import digest


def bind(decision: Decision, parent: RecordedSide, patch: RecordedSide) -> None:
    if decision.decision != "incomplete":
        for finding in decision.blocking:
            subject = _subject_of(finding, parent, patch)
            finding.bound_to = digest(subject) if all(subject) else ""
        decision.signable = bool(decision.binding.parent_sha and decision.blocking)
        decision.signable &= all(map(cover_for, decision.blocking))


def _subject_of(finding: Finding, parent: RecordedSide, patch: RecordedSide) -> list[object]:
    """What must stay the same for a signature to hold. Anything empty in it is not known."""
    if finding.reason == "settings_changed":
        return [finding.detail]
    if isinstance(finding, CostFinding) and finding.subject:
        return [finding.code]
    if finding.reason == "shared_variant" or not isinstance(finding, PropertyFinding | BenchmarkFinding | CostFinding):
        return [parent.header.tree.code, patch.header.tree.code]
    names = ((parent, getattr(finding, "renamed_from", None) or finding.id), (patch, finding.id))
    plans = [
        side.properties[name].plan if name in side.properties else side.benchmarks.get(name) for side, name in names
    ]
    specs = [plan and (plan.hashes, getattr(plan, "helpers", None)) for plan in plans]
    if (finding.reason == "spec_changed" and specs[0] != specs[1]) or plans[1] is None:
        old_runs = (line for line in patch.record.lines.all(OldSpec) if line.property_id == names[0][1])
        return [specs, *("the old oracle fails" for line in old_runs if line.failed)]
    if finding.id in patch.reaches:
        return [specs, patch.reaches[finding.id].code]
    return [
        specs,
        *(getattr(plan, "code", "") or side.header.tree.code for plan, (side, _) in zip(plans, names, strict=True)),
    ]


def sign(
    decision: Decision,
    *,
    by: str,
    reason: str,
    today: datetime.date,
    expires: datetime.date,
    max_ratio: float | None = None,
) -> Ticket:
    if decision.decision == "incomplete":
        causes = [*decision.incomplete, *(one.detail for one in decision.findings if one.decision == "incomplete")]
        raise MaremarkError(f"an incomplete run cannot be signed: {next(iter(causes), 'run it again')}")
    if not decision.blocking:
        raise MaremarkError("nothing blocks this patch, so there is nothing to sign")
    if not (decision.binding.parent_sha and decision.binding.patch_content):
        raise MaremarkError("a ticket is bound to a commit, and these records were not made in a git repository")
    covers = []
    for finding in decision.blocking:
        if (cover := cover_for(finding)) is None:
            raise MaremarkError(f"no ticket can cover {finding.reason} of {finding.name}")
        if max_ratio is not None and cover.max_ratio is not None:
            cover.max_ratio = max_ratio
        if not _covers(cover, finding):
            raise MaremarkError(f"{finding.name} is already past a ceiling of {max_ratio}")
        covers.append(cover)
    ticket = Ticket(
        signed_by=by, reason=reason, signed_on=today, expires=expires, binding=decision.binding, covers=covers
    )
    if flaw := flaw_of(ticket, today):
        raise MaremarkError(f"this ticket would grant nothing: {flaw}")
    return ticket


def flaw_of(ticket: Ticket, today: datetime.date) -> str:
    """Why the ticket is void whatever the patch; empty if it is sound."""
    if not ticket.signed_by.strip() or not ticket.reason.strip():
        return "it is unsigned: it needs a name and a reason code"
    if ticket.expires < today:
        return f"it expired on {ticket.expires}"
    if (ticket.expires - min(ticket.signed_on, today)).days > MAX_TICKET_DAYS:
        return f"its expiry, {ticket.expires}, is more than {MAX_TICKET_DAYS} days away"
    return ""


def _covers(cover: Cover, finding: Finding) -> bool:
    if cover_for(finding) is None or (cover.id, cover.reason) != (finding.name, finding.reason):
        return False
    if isinstance(finding, PropertyFinding | TestFinding):
        return set(finding.witnesses) <= set(cover.witnesses)
    if isinstance(finding, BenchmarkFinding | CostFinding) and finding.ratio is not None:
        return cover.max_ratio is not None and finding.ratio <= cover.max_ratio
    return True


def _with_like_costs(covers: list[Cover], decision: Decision) -> list[Cover]:
    """Another search of the same changes may name another cause for a cost that was signed."""
    searched = [cost for cost in decision.costs if cost.subject and cost.bound_to]
    alike = ((cover, cost) for cover in covers for cost in searched if cover.id.endswith(f" {cost.metric}"))
    return [
        *covers,
        *(structs.replace(cover, id=cost.name) for cover, cost in alike if cover.bound_to == cost.bound_to),
    ]


def review(decision: Decision, tickets: Mapping[str, Ticket | str], today: datetime.date) -> TicketReview:
    """`tickets` holds, by file name, a ticket or the reason why that file is none. Marks what they cover."""
    if decision.decision == "incomplete":
        return TicketReview(granted=False, notes=["no ticket covers an incomplete run"])
    if not decision.blocking:
        return TicketReview(granted=False, notes=[])
    notes, sound = [] if tickets else ["there is no ticket"], {}
    blocking = {(one.name, str(one.reason)): one.bound_to for one in decision.blocking}
    for name, ticket in tickets.items():
        if isinstance(ticket, str):
            notes.append(ticket)
            continue
        listed = [cover for cover in _with_like_costs(ticket.covers, decision) if (cover.id, cover.reason) in blocking]
        same_patch = ticket.binding == decision.binding and ticket.binding.patch_content
        bound = [one for one in listed if same_patch or (one.bound_to and one.bound_to == blocking[one.id, one.reason])]
        if not (bound or same_patch):
            if listed or len(tickets) == 1:  # the others are those of patches that were merged
                notes.append(f"{name} grants nothing: it was signed for another patch")
        elif flaw := flaw_of(ticket, today):
            notes.append(f"{name} grants nothing: {flaw}")
        else:
            sound[name] = structs.replace(ticket, covers=bound)
    covers = [cover for ticket in sound.values() for cover in ticket.covers]
    for finding in decision.blocking:
        finding.covered = any(_covers(cover, finding) for cover in covers)
    if not (uncovered := [one for one in decision.blocking if not one.covered]):
        return TicketReview(
            granted=True,
            notes=[
                f"{name} covers this: signed by {ticket.signed_by} ({ticket.reason}), until {ticket.expires}"
                for name, ticket in sound.items()
            ],
        )
    for finding in uncovered:
        if cover_for(finding) is None:
            notes.append(f"no ticket can cover {finding.reason} of {finding.name}")
        elif sound:
            is_listed = any((cover.id, cover.reason) == (finding.name, finding.reason) for cover in covers)
            why = "goes beyond what was signed" if is_listed else "is not listed"
            notes.append(f"nothing is granted: {finding.reason} of {finding.name} {why}")
    return TicketReview(granted=False, notes=notes)
