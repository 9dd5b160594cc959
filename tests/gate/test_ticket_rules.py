"""The edges of what a ticket covers, and of how long it lasts."""

import datetime

from msgspec import structs

from pytest_maremark.gate import tickets
from pytest_maremark.record.decision import MAX_TICKET_DAYS
from pytest_maremark.record.events import Tree
from tests.records import decide, side

TODAY = datetime.date(2030, 1, 1)
DAY = datetime.timedelta(days=1)


def shared_failure(on_the_patch="A...", content="patch"):
    """Returns a decision that asks for a ticket. Its records have no digest of the code, so no cover is bound."""
    parent = side("parent", {"t.py::p": "AB.."})
    patch = side("patch", {"t.py::p": on_the_patch}, tree=Tree(revision="patch", content=content))
    return decide(parent, patch)


def signed(decision):
    return tickets.sign(decision, by="a name", reason="known", today=TODAY, expires=TODAY + DAY)


def is_granted(decision, ticket, today=TODAY):
    return tickets.review(decision, {"ticket.yaml": ticket}, today).granted


def test_a_ticket_holds_through_its_last_day():
    decision = shared_failure()
    ticket = signed(decision)

    assert is_granted(decision, ticket, today=ticket.expires)
    assert not is_granted(decision, ticket, today=ticket.expires + DAY)


def test_a_date_of_signing_in_the_future_does_not_lengthen_a_tickets_life():
    decision = shared_failure()
    later = TODAY + MAX_TICKET_DAYS * DAY
    postdated = structs.replace(signed(decision), signed_on=later, expires=later + DAY)

    assert not is_granted(decision, postdated)


def test_a_cover_that_is_bound_to_nothing_holds_for_no_other_patch():
    ticket = signed(shared_failure())

    assert [cover.bound_to for cover in ticket.covers] == [""]
    assert is_granted(shared_failure(), ticket)
    assert not is_granted(shared_failure(content="another patch"), ticket)


def test_a_ticket_covers_fewer_failures_than_were_signed_but_not_more():
    one_failure = shared_failure("A...")
    two_failures = shared_failure("AB..")

    assert not is_granted(two_failures, signed(one_failure))
    assert is_granted(one_failure, signed(two_failures))
