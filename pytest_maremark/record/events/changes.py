"""The lines about what the patch changes, in the source and in its dependencies, and about the checks that reach it."""

# msgspec gives each line its own empty list or dict, but ruff cannot see that an imported base class is a Struct.
# ruff: noqa: RUF012

from typing import Literal

from msgspec import Struct

from .base import CheckKind, Count, Event

ChangeKind = Literal["function", "removed", "statement", "file", "native", "dependency"]


class Change(Struct, kw_only=True, omit_defaults=True):
    """One function, statement, file or dependency that differs between the trees."""

    id: str
    kind: ChangeKind
    line: Count | None = None
    in_spec: bool = False
    at_import: bool = False
    """The change ran while modules were imported, and so counts as run by every check that reaches it."""
    for_every_test: bool = False
    """The user's run touched the change outside any one test, or could not tell which tests did."""


class Changes(Event, tag="changes", kw_only=True, frozen=True):
    """Each function, statement, file or dependency that differs between the trees."""

    changes: list[Change]


class Reach(Event, tag="reach", kw_only=True, frozen=True):
    """The changes that one check ran or read on the patch, and the others that may affect it."""

    check: str
    kind: CheckKind
    ran: list[str] = []
    """The ids of the changes that the check ran or read."""
    reached: list[str] = []
    """The ids of the other changes that may affect it."""
    code: str = ""
    """A digest of the code that the check runs, and of those changes on both sides."""


class Unaffected(Event, tag="unaffected", kw_only=True, frozen=True):
    """A check passed the tracing pass, and reaches no change. This line stands for all of its other lines."""

    check: str


class UntestedPins(Event, tag="untested_pins", kw_only=True, frozen=True):
    """A file of dependency pins changed in a way that cannot be installed, so both sides ran on what is there."""

    path: str
    packages: list[str] = []
    is_condas: bool = True
    """The pins are those of a conda environment."""


class DroppedImport(Event, tag="dropped_import", kw_only=True, frozen=True):
    """The patch takes the distribution `package` out of `file`, and its code still imports `module` at `where`."""

    package: str
    file: str
    module: str
    where: str


class BreakingBump(Event, tag="breaking_bump", kw_only=True, frozen=True):
    """The tests in `checks` pass, or the modules in it load, once these bumps of dependencies are taken back."""

    checks: list[str]
    bumps: list[str]
