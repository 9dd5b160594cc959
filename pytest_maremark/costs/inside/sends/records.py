"""What is known of the queries, requests and commands that the project sent under one test. None of it holds a value.

A *shape* is what is sent without its values, so that sends of one kind are counted together.
"""

import zlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_maremark.session.unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


TAKES_THE_ITEMS = -1
"""This stands for the column of a loop that asks for its items."""


class Place(NamedTuple):
    """A line of the project."""

    function: str
    """A function's id, a template's path, or a class of the project where only a library's code ran."""
    line: int
    column: int = 0
    """Where the running expression begins, or `TAKES_THE_ITEMS`. It tells a loop's body from its header."""


class Send(NamedTuple):
    """One kind of query, request or command, sent from one place."""

    metric: str
    shape: str
    is_a_read: bool
    function: str
    line: int
    statement: str
    """The test's statement that led to it. Only an exact tally finds that."""

    @property
    def label(self) -> str:
        """A short name that is the same in every test and session."""
        return f"{self.function} {zlib.crc32(self.shape.encode(errors='replace')):x}"


class Sighting(NamedTuple):
    """One kind of send that came by one way within one call, and that was repeated or held up an event loop."""

    metric: str
    shape: str
    path: tuple[Place, ...]
    """The project's lines that led to it. The first is the one that sent it."""
    times: int
    """How many look-ups a loop made, or how often the event loop had to wait."""
    attribute: str = ""
    """The attribute that a mapper was loading, such as `Order.customer`."""
    remedy: str = ""
    """The usual way to load that attribute for all rows at once."""

    @property
    def place(self) -> Place:
        return self.path[0]

    def is_of(self, send: Send) -> bool:
        return (self.place.function, self.place.line, self.shape) == (send.function, send.line, send.shape)

    @property
    def label(self) -> str:
        """A name for what is sent from where, whichever way led there."""
        return f"{self.place.function}:{self.place.line} {self.attribute} {self.shape}"


class Summary(NamedTuple):
    """The part of a test's counts that the user's run writes into its journal."""

    loops: list[Sighting]
    blocking: list[Sighting]
    rows: dict[str, int]
    """By the label of a send, the rows that it fetched."""
    uncounted: list[str]
    """The libraries through which the project has connected to a server, and whose sends are not counted."""
    reads_of_sqlite: list[str]
    """The labels of its reads, if it uses SQLite, where the gate can give it more rows."""

    @staticmethod
    def from_json(fields: list[Any]) -> "Summary":
        loops, blocking, rows, uncounted, reads = fields
        return Summary(_sightings_from_json(loops), _sightings_from_json(blocking), rows, uncounted, reads)


def _sightings_from_json(lists: list[Any]) -> list[Sighting]:
    sightings = [Sighting(*fields) for fields in lists]
    return [sighting._replace(path=tuple(map(Place._make, sighting.path))) for sighting in sightings]


NOTHING_SENT = Summary([], [], {}, [], [])


@dataclass
class Counts:
    """What the project sent under one test."""

    total: Counter[Send] = field(default_factory=Counter)
    in_one_call: Counter[Send] = field(default_factory=Counter)
    """The most that any one call from the test sent."""
    rows: Counter[Send] = field(default_factory=Counter)
    loops: list[Sighting] = field(default_factory=list)
    """The look-ups that were sent for several keys."""
    blocking: list[Sighting] = field(default_factory=list)
    """The sends, connections and sleeps for which an event loop had to wait."""
    uses_sqlite: bool = False

    def under(self, statement: str) -> "Counts":
        """Returns the sends and the loops of one of the test's statements."""
        sends = [send for send in self.total if send.statement == statement]
        return Counts(
            total=Counter({send: self.total[send] for send in sends}),
            in_one_call=Counter({send: self.in_one_call[send] for send in sends}),
            rows=Counter({send: self.rows[send] for send in sends}),
            loops=[loop for loop in self.loops if any(loop.is_of(send) for send in sends)],
        )
