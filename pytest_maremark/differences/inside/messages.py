"""What the project's processes tell the gate about scripts."""

from typing import NamedTuple

ANSWER = "_maremark_answer"
"""The text that is run assigns the value of a script's last expression to this variable."""
ARGUMENT = "_maremark_argument_"
"""It assigns each mutable argument to a variable that begins like this, so that a change to it shows."""
RESULT = "result"
"""An outline has this name for the value of the last expression, and the next for what `str` makes of that."""
RESULT_AS_TEXT = "str(result)"

CALL = -1
"""In place of a statement's number, this stands for the start of a call."""
CALL_IN_A_FIXTURE = -2
"""This stands for the start of a call that is made while the test is set up."""


class Place(NamedTuple):
    """A moment in a test, named so that both trees mean the same one."""

    function: str
    """The id of the function that is running."""
    statement: int
    """The number of its statement that is about to run, or one of the two marks for a call."""
    run: int
    """Which run of that statement in the test it is, from 1."""


class Seed(NamedTuple):
    """A script as a test made it."""

    place: Place
    module: str
    """Its global names are those of this module."""
    imports: tuple[str, ...]
    source: str
    variables: frozenset[str]
    """It names these local variables of its place, whose values have no source. So it can run only there."""
    is_direct: bool = False
    """It calls a changed function that the test only gets to through others."""
    setting: tuple[str, ...] = ()
    """What its test has set up around it, such as a fixture or a mock. Seeds with the same setting can share a host."""


Branch = tuple[str, int, int | str]
"""A changed function, one of its lines, and the next line or a word for what it returned."""


class Raised(NamedTuple):
    kind: str
    """The name of the exception's type."""
    message: str
    is_deliberate: bool
    """A `raise` statement of the project made it. Any other is a crash, whose message is Python's or a library's."""


class Answer(NamedTuple):
    """What one script did on one tree."""

    steps: int
    is_void: bool = False
    """It was ended, or ran into the sandbox, so it says nothing of the project's code."""
    raised: Raised | None = None
    result: bytes = b""
    """The encoded outline of its value (see `measuring/values/outlines.py`)."""
    variables: bytes = b""
    """That of its mutable variables and arguments, as it has left them."""
    has_run_the_project: bool = False
    branches: frozenset[Branch] = frozenset()
    repeated_branches: frozenset[tuple[Branch, int]] = frozenset()
    """Those that it took twice, and with a 3 those that it took more often."""
    returns: tuple[tuple[str, int], ...] = ()
    """Each target with a checksum of all that it has returned, in the order in which they first returned."""
    noted_values: tuple[str | int | float, ...] = ()


class Parameter(NamedTuple):
    name: str
    position: int | None
    """It is None if the parameter can only be passed by keyword."""
    takes_a_keyword: bool
    is_required: bool
    default: str
    """The source of its default value, if that is plain data."""
    annotation: str


class Description(NamedTuple):
    """What may be varied in a script, beyond its literals."""

    parameters: dict[str, list[Parameter]]
    """The parameters of each function and class of the project that it calls, by the name that it calls."""
    members: dict[str, list[str]]
    """For each member of an enum that it names, as in `Unit.METRE`, the source of every member."""


class Shown(NamedTuple):
    """The answer of a script, for a person."""

    text: str
    is_an_iterator: bool = False
    source: str = ""
    """An expression for the value or for the type of the exception, if there is one."""
    imports: tuple[str, ...] = ()
    raises: str = ""
    """The source of `pytest.raises`, if the script raised."""
