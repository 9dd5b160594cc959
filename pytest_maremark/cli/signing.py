"""`maremark sign` and `maremark tickets`.

A *ticket* is a file in which a person signs for the findings that block a patch, so that the gate lets them through
until it expires. It has one *cover* for each finding (`gate/tickets.py`).
"""

import argparse
import contextlib
import datetime
import os
from pathlib import Path
from typing import NamedTuple

from pytest_maremark import system
from pytest_maremark.errors import MaremarkError
from pytest_maremark.gate import tickets
from pytest_maremark.record import documents
from pytest_maremark.record.decision import TICKET_FOLDER, USUAL_TICKET_DAYS, Ticket
from pytest_maremark.record.text import digest, printable
from pytest_maremark.runner.console import say
from pytest_maremark.source.trees import git

from .decisions import rescore

# --max-ratio must stay below this, since a ticket with a larger ratio could not be read back.
_RATIO_LIMIT = 1e30
# The hex digits of a ticket's digest in its file's name. They keep apart the tickets of one day.
_NAME_DIGEST_LENGTH = 8


def sign(options: argparse.Namespace) -> int:
    """Writes a ticket for the findings that block a decision, and prints what it covers."""
    today = documents.today()
    expires = _expiry_date(options.expires, today)
    if options.max_ratio is not None and not 1 <= options.max_ratio < _RATIO_LIMIT:
        raise MaremarkError(f"--max-ratio is a ratio of at least 1, such as 1.2; got {options.max_ratio}")
    decision = rescore(Path(options.decision or _latest_decision()))
    ticket = tickets.sign(
        decision,
        by=_git_user_name() if options.by is None else options.by,
        reason=options.reason,
        today=today,
        expires=expires,
        max_ratio=options.max_ratio,
    )

    if options.output:
        output = options.output
        is_already_written = False
    else:
        output = str(_ticket_folder() / f"{today}-{digest(ticket)[:_NAME_DIGEST_LENGTH]}.yaml")
        # This name stands for the content, so a file that has it is the same ticket.
        is_already_written = Path(output).exists()
    if not is_already_written:
        documents.write_text(output, documents.as_yaml(ticket), mode="x")
    _print_signed(ticket, output)
    return 0


def _expiry_date(given: str | None, today: datetime.date) -> datetime.date:
    if not given:
        return today + datetime.timedelta(days=USUAL_TICKET_DAYS)
    try:
        return datetime.date.fromisoformat(given)
    except ValueError:
        raise MaremarkError(f"--expires takes a date as YYYY-MM-DD; got {given!r}") from None


def _latest_decision() -> str:
    """Returns the path of the newest decision in the nearest folder, from here upwards, that has any."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        decision_files = list(folder.glob(".maremark/*/decision.json"))
        if decision_files:
            return system.relative_path(max(decision_files, key=os.path.getmtime))
    raise MaremarkError("there is no decision under .maremark/; name the decision.json of the run that you reviewed")


def _git_user_name() -> str:
    with contextlib.suppress(git.GitError):
        return os.environ.get("GIT_AUTHOR_NAME") or git.text(Path.cwd(), "config", "user.name")
    raise MaremarkError("git has no user.name here, so say who signs with --by NAME")


def _ticket_folder() -> Path:
    """Returns the folder of tickets in the current directory, unless only the top of the repository has one."""
    here = Path(TICKET_FOLDER)
    top_level = git.top_level(Path.cwd()) or Path()
    at_top_level = Path(system.relative_path(top_level / TICKET_FOLDER))
    if at_top_level.is_dir() and not here.is_dir():
        return at_top_level
    return here


def _print_signed(ticket: Ticket, output: str) -> None:
    say([f"signed {printable(output)}, until {ticket.expires}. It covers:"])
    for cover in ticket.covers:
        line = f"  {cover.id} ({cover.reason})"
        if cover.max_ratio:
            line += f", for as long as it stays below {cover.max_ratio:g} times the parent's"
        say([printable(line)])
    folder = Path(output).parent.as_posix()
    say([printable(f"Commit it, and give the gate --maremark-ticket={folder}")])


class _Listing(NamedTuple):
    """What `maremark tickets` says of one file."""

    line: str
    is_a_failure: bool


def list_tickets(options: argparse.Namespace) -> int:
    """Prints a line for each ticket. Returns 1 if one that is unreadable or void remains, and otherwise 0."""
    folder = _ticket_folder()
    tickets_by_path = documents.read_tickets(folder) if folder.is_dir() else {}
    today = documents.today()
    if not tickets_by_path:
        say([f"There is no ticket in {TICKET_FOLDER}/."])
    exit_code = 0
    for path, ticket in tickets_by_path.items():
        listing = _check_or_prune(path, ticket, today, prune=options.prune)
        say([printable(listing.line)])
        if listing.is_a_failure:
            exit_code = 1
    return exit_code


def _check_or_prune(path: str, ticket: Ticket | str, today: datetime.date, *, prune: bool) -> _Listing:
    """Checks one file, or deletes it if it has expired and `prune` is true. An unreadable one comes as its error."""
    if isinstance(ticket, str):
        return _Listing(f"unreadable  {ticket}", is_a_failure=True)
    if prune and ticket.expires < today:
        try:
            os.unlink(path)
        except OSError as error:
            raise MaremarkError(f"{path}: cannot be deleted: {error.strerror}") from None
        return _Listing(f"deleted     {path}: it expired on {ticket.expires}", is_a_failure=False)
    flaw = tickets.flaw_of(ticket, today)
    if flaw:
        return _Listing(f"void        {path}: {flaw}", is_a_failure=True)
    line = f"valid       {path}: {ticket.signed_by} ({ticket.reason}), until {ticket.expires}"
    return _Listing(line, is_a_failure=False)
