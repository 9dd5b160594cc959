"""The lines about tests in real pytest sessions: their outcomes, and what running them again has shown."""

# msgspec gives each line its own empty list or dict, but ruff cannot see that an imported base class is a Struct.
# ruff: noqa: RUF012

from typing import Literal

from .base import Count, Event
from .failures import Failure


class Test(Event, tag="test", kw_only=True, frozen=True, omit_defaults=True):
    """One run of a test in a real pytest session. Benchmarks and properties have such a line too."""

    __test__ = False  # pytest must not collect this class, despite its name.

    id: str
    status: Literal["pass", "fail", "skip"]
    round: Count = 0
    """Round 0 is the user's run, and the parent's run that answers it. Later rounds are repeats."""
    in_order: bool = False
    """This repeat followed all the tests that came before it in the user's run."""
    in_copy: bool = False
    """In round 0: the test ran in the patch's copy, which has another build or other dependencies than the checkout."""
    when_weighed: bool = False
    """In round 0: the test passed in the user's run, but failed as its costs were weighed, and in a plain session."""
    witness: str | None = None
    failure: Failure | None = None
    """A test that passed has a failure too if it passed on a retry. It is then that of the first attempt."""
    reason: str = ""


class NotReached(Event, tag="not_reached", kw_only=True, frozen=True):
    """pytest collected these tests, but stopped before it ran them."""

    tests: list[str]
    reason: str


class EarlierTest(Event, tag="earlier_test", kw_only=True, frozen=True):
    """A test passes alone, but fails after the tests in `after`, or once the modules in it have been collected."""

    check: str
    after: list[str]
    reproduce: list[str] = []


class OldTestFails(Event, tag="old_test_fails", kw_only=True, frozen=True):
    """The parent's version of an edited, removed or skipped test passes there, and fails on the patch's code."""

    check: str
    cause: str
    diff: str = ""
    """The lines of the test that the patch removes and adds."""


class Silenced(Event, tag="silenced", kw_only=True, frozen=True):
    """An ordinary test is skipped or gone on the patch, although no edit to the spec explains that."""

    check: str


class Leftover(Event, tag="leftover", kw_only=True, frozen=True):
    """A check was handed state that the patch's code had left outside its tree."""

    check: str
    path: str
    """The file that holds the state. It is empty where the state lies in a server."""


class FailsOnParent(Event, tag="fails_on_parent", kw_only=True, frozen=True):
    """A new or changed check passes on the patch, and fails on the parent's code, as the test of a fix should."""

    check: str
    cause: str
