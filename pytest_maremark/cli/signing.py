"""`maremark sign` and `maremark tickets`."""

import argparse
import contextlib
import datetime
import os
from pathlib import Path

from pytest_maremark.errors import MaremarkError
from pytest_maremark.gate import tickets
from pytest_maremark.record import documents
from pytest_maremark.record.decision import TICKET_FOLDER, USUAL_TICKET_DAYS
from pytest_maremark.record.text import digest, printable
from pytest_maremark.runner.console import say
from pytest_maremark.source.trees import git

from .decisions import rescore


def _ticket_folder() -> Path:
    at_top = Path(os.path.relpath((git.top_level(Path.cwd()) or Path()) / TICKET_FOLDER))
    return at_top if at_top.is_dir() and not Path(TICKET_FOLDER).is_dir() else Path(TICKET_FOLDER)


def _latest_decision() -> str:
    for folder in (Path.cwd(), *Path.cwd().parents):
        if found := list(folder.glob(".maremark/*/decision.json")):
            return os.path.relpath(max(found, key=os.path.getmtime))
    raise MaremarkError("there is no decision under .maremark/; name the decision.json of the run that you reviewed")


def _user_name() -> str:
    with contextlib.suppress(git.GitError):
        return os.environ.get("GIT_AUTHOR_NAME") or git.text(Path.cwd(), "config", "user.name")
    raise MaremarkError("git has no user.name here, so say who signs with --by NAME")


def sign(options: argparse.Namespace) -> int:
    today = documents.today()
    try:
        expires = datetime.date.fromisoformat(options.expires or str(today + datetime.timedelta(USUAL_TICKET_DAYS)))
    except ValueError:
        raise MaremarkError(f"--expires takes a date as YYYY-MM-DD; got {options.expires!r}") from None
    if options.max_ratio is not None and not 1 <= options.max_ratio < 1e30:
        raise MaremarkError(f"--max-ratio is a ratio of at least 1, such as 1.2; got {options.max_ratio}")
    ticket = tickets.sign(
        rescore(Path(options.decision or _latest_decision())),
        by=_user_name() if options.by is None else options.by,
        reason=options.reason,
        today=today,
        expires=expires,
        max_ratio=options.max_ratio,
    )
    output = options.output or str(_ticket_folder() / f"{today}-{digest(ticket)[:8]}.yaml")
    if options.output or not Path(output).exists():  # its name stands for its content
        documents.write_text(output, documents.as_yaml(ticket), mode="x")
    say([f"signed {printable(output)}, until {ticket.expires}. It covers:"])
    for cover in ticket.covers:
        ceiling = f", for as long as it stays below {cover.max_ratio:g} times the parent's" if cover.max_ratio else ""
        say([printable(f"  {cover.id} ({cover.reason}){ceiling}")])
    say([printable(f"Commit it, and give the gate --maremark-ticket={Path(output).parent.as_posix()}")])
    return 0


def list_tickets(options: argparse.Namespace) -> int:
    folder = _ticket_folder()
    found = documents.read_tickets(folder) if folder.is_dir() else {}
    today, failed = documents.today(), False
    if not found:
        say([f"There is no ticket in {TICKET_FOLDER}/."])
    for name, ticket in found.items():
        if isinstance(ticket, str):
            line, failed = f"unreadable  {ticket}", True
        elif options.prune and ticket.expires < today:
            try:
                os.unlink(name)
            except OSError as error:
                raise MaremarkError(f"{name}: cannot be deleted: {error.strerror}") from None
            line = f"deleted     {name}: it expired on {ticket.expires}"
        elif flaw := tickets.flaw_of(ticket, today):
            line, failed = f"void        {name}: {flaw}", True
        else:
            line = f"valid       {name}: {ticket.signed_by} ({ticket.reason}), until {ticket.expires}"
        say([printable(line)])
    return int(failed)
