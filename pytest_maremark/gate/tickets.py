"""What a ticket may cover, and whether the tickets at hand cover a decision. Nothing here has any effect.

A ticket is a person's signature under findings that block, with one *cover* for each. It must outlive a rebase or a
line in the changelog, and must not carry over to the next patch. So `bind` gives each finding a digest of what it is
about, `sign` copies that into the cover, and `review` honours a cover only for the very same patch or the same digest.

A cover of a failure lists its *witnesses*, the keys that tell failures apart (`runner/items/witness.py`). A cover of a
cost has a *ceiling*, the largest ratio to the parent that it allows. A decision's *binding* names the parent's commit
and the patch's content.
"""

import datetime
from collections.abc import Iterator, Mapping

from msgspec import structs

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.decision import (
    MAX_TICKET_DAYS,
    BenchmarkFinding,
    CostFinding,
    Cover,
    Decision,
    DifferenceFinding,
    Finding,
    PropertyFinding,
    TestFinding,
    Ticket,
    TicketReview,
)
from pytest_maremark.record.events import OldSpec, Planned
from pytest_maremark.record.reasons import cover_for
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.record.text import digest


def bind(decision: Decision, parent: RecordedSide, patch: RecordedSide) -> None:
    """Gives each blocking finding the digest that a ticket is bound to, and says whether the decision can be signed."""
    if decision.decision == "incomplete":
        return
    blocking = decision.blocking
    for finding in blocking:
        subject = _subject_of(finding, parent, patch)
        is_fully_known = all(subject)
        finding.bound_to = digest(subject) if is_fully_known else ""
    is_from_git = bool(decision.binding.parent_sha)
    can_all_be_covered = all(cover_for(finding) for finding in blocking)
    decision.signable = is_from_git and bool(blocking) and can_all_be_covered


def _subject_of(finding: Finding, parent: RecordedSide, patch: RecordedSide) -> list[object]:
    """Returns what must stay the same for a signature to hold. An empty item stands for something that is not known.

    Signed tickets hold the digest of this list, so any change to its shape makes them void.
    """
    if finding.reason == "settings_changed":
        return [finding.detail]
    if isinstance(finding, DifferenceFinding) or (isinstance(finding, CostFinding) and finding.subject):
        return [finding.code]
    has_a_spec = isinstance(finding, PropertyFinding | BenchmarkFinding | CostFinding)
    if finding.reason == "shared_variant" or not has_a_spec:
        return [parent.header.tree.code, patch.header.tree.code]

    old_id = getattr(finding, "renamed_from", None) or finding.id
    old_plan = _plan_of(old_id, parent)
    new_plan = _plan_of(finding.id, patch)
    old_spec = _spec_of(old_plan)
    new_spec = _spec_of(new_plan)
    subject: list[object] = [[old_spec, new_spec]]

    is_edited = finding.reason == "spec_changed" and old_spec != new_spec
    is_removed = new_plan is None
    if is_edited or is_removed:
        for old_run in patch.record.lines.all(OldSpec):
            if old_run.property_id == old_id and old_run.failed:
                subject.append("the old oracle fails")
    elif finding.id in patch.reaches:
        subject.append(patch.reaches[finding.id].code)
    else:
        subject.append(_code_run_by(old_plan, parent))
        subject.append(_code_run_by(new_plan, patch))
    return subject


def _plan_of(check: str, side: RecordedSide) -> Planned | None:
    if check in side.properties:
        return side.properties[check].plan
    return side.benchmarks.get(check)


def _spec_of(plan: Planned | None) -> object:
    """Returns the digests of a check's spec and, for a property, of its helpers."""
    if plan is None:
        return None
    return plan.hashes, getattr(plan, "helpers", None)


def _code_run_by(plan: Planned | None, side: RecordedSide) -> str:
    """Returns a digest of the code that a check can run, or of all the side's code where that is not known."""
    return getattr(plan, "code", "") or side.header.tree.code


def sign(
    decision: Decision,
    *,
    by: str,
    reason: str,
    today: datetime.date,
    expires: datetime.date,
    max_ratio: float | None = None,
) -> Ticket:
    """Returns a ticket that covers everything that blocks, or raises `MaremarkError` if there can be none.

    `max_ratio` replaces the ceiling of every cover that has one.
    """
    _require_something_to_sign(decision)
    covers = []
    for finding in decision.blocking:
        cover = cover_for(finding)
        if cover is None:
            raise MaremarkError(f"no ticket can cover {finding.reason} of {finding.name}")
        if max_ratio is not None and cover.max_ratio is not None:
            cover.max_ratio = max_ratio
        if not _covers(cover, finding):
            raise MaremarkError(f"{finding.name} is already past a ceiling of {max_ratio}")
        covers.append(cover)
    ticket = Ticket(
        signed_by=by, reason=reason, signed_on=today, expires=expires, binding=decision.binding, covers=covers
    )
    flaw = flaw_of(ticket, today)
    if flaw:
        raise MaremarkError(f"this ticket would grant nothing: {flaw}")
    return ticket


def _require_something_to_sign(decision: Decision) -> None:
    if decision.decision == "incomplete":
        causes = list(decision.incomplete)
        causes += [finding.detail for finding in decision.findings if finding.decision == "incomplete"]
        cause = causes[0] if causes else "run it again"
        raise MaremarkError(f"an incomplete run cannot be signed: {cause}")
    if not decision.blocking:
        raise MaremarkError("nothing blocks this patch, so there is nothing to sign")
    if not (decision.binding.parent_sha and decision.binding.patch_content):
        raise MaremarkError("a ticket is bound to a commit, and these records were not made in a git repository")


def flaw_of(ticket: Ticket, today: datetime.date) -> str:
    """Returns why the ticket is void whatever the patch is, or an empty string if it is sound."""
    if not ticket.signed_by.strip() or not ticket.reason.strip():
        return "it is unsigned: it needs a name and a reason code"
    if ticket.expires < today:
        return f"it expired on {ticket.expires}"
    # A date of signing in the future does not lengthen a ticket's life.
    lifetime = ticket.expires - min(ticket.signed_on, today)
    if lifetime.days > MAX_TICKET_DAYS:
        return f"its expiry, {ticket.expires}, is more than {MAX_TICKET_DAYS} days away"
    return ""


def review(decision: Decision, tickets: Mapping[str, Ticket | str], today: datetime.date) -> TicketReview:
    """Says whether the tickets together cover everything that blocks, and marks each finding that they cover.

    `tickets` holds, by file name, a ticket or the reason why that file is none.
    """
    if decision.decision == "incomplete":
        return TicketReview(granted=False, notes=["no ticket covers an incomplete run"])
    if not decision.blocking:
        return TicketReview(granted=False, notes=[])

    valid_tickets, notes = _tickets_that_apply(decision, tickets, today)
    covers: list[Cover] = []
    for ticket in valid_tickets.values():
        covers += ticket.covers
    for finding in decision.blocking:
        finding.covered = any(_covers(cover, finding) for cover in covers)

    uncovered = [finding for finding in decision.blocking if not finding.covered]
    if uncovered:
        notes += _why_not_covered(uncovered, covers, has_a_valid_ticket=bool(valid_tickets))
        return TicketReview(granted=False, notes=notes)
    signatures = [
        f"{name} covers this: signed by {ticket.signed_by} ({ticket.reason}), until {ticket.expires}"
        for name, ticket in valid_tickets.items()
    ]
    return TicketReview(granted=True, notes=signatures)


def _tickets_that_apply(
    decision: Decision, tickets: Mapping[str, Ticket | str], today: datetime.date
) -> tuple[dict[str, Ticket], list[str]]:
    """Returns by name the sound tickets for this patch, each with only the covers that hold, and notes on the rest."""
    valid_tickets = {}
    notes = [] if tickets else ["there is no ticket"]
    digests = {(finding.name, str(finding.reason)): finding.bound_to for finding in decision.blocking}
    for name, ticket in tickets.items():
        if isinstance(ticket, str):
            notes.append(ticket)
            continue
        all_covers = [*ticket.covers, *_covers_of_like_costs(ticket.covers, decision)]
        relevant = [cover for cover in all_covers if (cover.id, cover.reason) in digests]
        is_for_this_very_patch = ticket.binding == decision.binding and bool(ticket.binding.patch_content)
        if is_for_this_very_patch:
            holding = relevant
        else:
            holding = [
                cover for cover in relevant if cover.bound_to and cover.bound_to == digests[cover.id, cover.reason]
            ]

        if not holding and not is_for_this_very_patch:
            # In a folder, a ticket that names none of these findings is that of a patch which has been merged.
            if relevant or len(tickets) == 1:
                notes.append(f"{name} grants nothing: it was signed for another patch")
            continue
        flaw = flaw_of(ticket, today)
        if flaw:
            notes.append(f"{name} grants nothing: {flaw}")
        else:
            valid_tickets[name] = structs.replace(ticket, covers=holding)
    return valid_tickets, notes


def _covers_of_like_costs(covers: list[Cover], decision: Decision) -> Iterator[Cover]:
    """Yields each signed cost again, under the name of every cost of the same metric that the same changes have.

    Another search of the same changes may name another cause for a cost that was signed.
    """
    searched_costs = [cost for cost in decision.costs if cost.subject and cost.bound_to]
    for cover in covers:
        for cost in searched_costs:
            is_of_the_same_metric = cover.id.endswith(f" {cost.metric}")
            if is_of_the_same_metric and cover.bound_to == cost.bound_to:
                yield structs.replace(cover, id=cost.name)


def _why_not_covered(uncovered: list[Finding], covers: list[Cover], *, has_a_valid_ticket: bool) -> Iterator[str]:
    for finding in uncovered:
        if cover_for(finding) is None:
            yield f"no ticket can cover {finding.reason} of {finding.name}"
        elif has_a_valid_ticket:
            is_listed = any(_is_about(cover, finding) for cover in covers)
            shortfall = "goes beyond what was signed" if is_listed else "is not listed"
            yield f"nothing is granted: {finding.reason} of {finding.name} {shortfall}"


def _is_about(cover: Cover, finding: Finding) -> bool:
    return cover.id == finding.name and cover.reason == finding.reason


def _covers(cover: Cover, finding: Finding) -> bool:
    """Says whether the cover is about this finding, and the finding is no worse than what was signed."""
    if cover_for(finding) is None or not _is_about(cover, finding):
        return False
    if isinstance(finding, PropertyFinding | TestFinding):
        return set(finding.witnesses) <= set(cover.witnesses)
    if isinstance(finding, BenchmarkFinding | CostFinding) and finding.ratio is not None:
        return cover.max_ratio is not None and finding.ratio <= cover.max_ratio
    return True
