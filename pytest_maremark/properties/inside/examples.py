"""From what Hypothesis prints about a failing example to its input as text, and an `@example` to paste.

An *inquiry* is a later run of a failing seed, which shrinks the failure or repeats one input. It names the failure by
its *witness*: the exception's type, a `#`, and an id of the failing statement (`runner/items/witness.py`).
"""

import ast
import base64
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_maremark.record.events import Example
from pytest_maremark.record.public import LITERAL, value_of
from pytest_maremark.record.text import clip
from pytest_maremark.runner.items.replay import ExampleRequest, Seeded
from pytest_maremark.runner.items.witness import Witness, witnesses

_MAX_LETTERS_OF_A_SHRUNK_TEXT = 5
"""A text with at most this many different letters and digits, such as `0@A.com`, counts as made up by Hypothesis.

A text may be built from several draws, so that it is not found among them, and shrinking leaves it this plain.
"""

_PASTE_CHARACTER_LIMIT = 2000
"""An `@example` of this length or more is left out, since one that was cut short could not be pasted."""

_MAX_ASSERTION_CHARACTERS = 300
"""The statement that failed is quoted up to this length."""


class Execution(NamedTuple):
    """One call of a test's body."""

    error: BaseException | None
    choices: str = ""
    """The number of the test's `@given`, a colon, and Hypothesis's blob of what it drew. Empty for an `@example`."""
    printed: Sequence[str] = ()
    """What Hypothesis reported: first the call with its arguments, and then each step or note."""
    drawn_parameters: Collection[str] = ()
    """The names of the parameters that Hypothesis fills."""


class _Failure(NamedTuple):
    execution: Execution
    witness: Witness


class _Description(NamedTuple):
    input: str
    paste: str = ""
    """An `@example` decorator, where one can stand for the whole input."""


def example_of(
    seeded: Seeded,
    inquiry: ExampleRequest,
    executions: Sequence[Execution],
    test_errors: Sequence[BaseException],
    root: Path,
    test_name: str,
) -> Example:
    """Returns the line for the smallest input that failed as the inquiry asks, or else for the last input that ran.

    `test_errors` are those that the test as a whole raised. The line has no message if nothing failed in that way.
    """
    failure = _smallest_failure(inquiry.witness, executions, test_errors, root, test_name)
    if failure:
        execution = failure.execution
    elif executions:
        execution = executions[-1]
    else:
        execution = Execution(error=None)
    description = _describe(execution)
    return Example(
        property_id=seeded.property_id,
        seed=seeded.seed,
        witness=inquiry.witness,
        input=clip(description.input),
        paste=description.paste if len(description.paste) < _PASTE_CHARACTER_LIMIT else "",
        assertion=clip(failure.witness.statement, _MAX_ASSERTION_CHARACTERS) if failure else "",
        message=failure.witness.message if failure else "",
        choices=execution.choices,
    )


def _smallest_failure(
    wanted_witness: str,
    executions: Sequence[Execution],
    test_errors: Sequence[BaseException],
    root: Path,
    test_name: str,
) -> _Failure | None:
    """Returns the failure that best matches the witness. Of equal ones, shrinking leaves the smallest last."""
    # The type of the error has to be enough. In a `@given` that the test runs as it goes, the way from the test to the
    # failure is not yet known, and so the rest of the witness differs.
    wanted_type = _error_type_of(wanted_witness)
    without_an_input = [Execution(error) for error in test_errors]
    failures = []
    for execution in (*without_an_input, *executions):
        if not execution.error:
            continue
        for witness in witnesses(execution.error, root, test_name):
            if _error_type_of(witness.key) == wanted_type:
                failures.append(_Failure(execution, witness))

    def merit(failure: _Failure) -> tuple[bool, bool]:
        has_an_input = failure.execution in executions
        return has_an_input, failure.witness.key == wanted_witness

    failures.sort(key=merit)
    return failures[-1] if failures else None


def _error_type_of(witness: str) -> str:
    return witness.partition("#")[0]


def _describe(execution: Execution) -> _Description:
    """Puts an execution's input into words, from what Hypothesis printed for it."""
    call, *steps = execution.printed or [""]
    values = _drawn_arguments(call, execution.drawn_parameters)
    try:
        arguments = _as_arguments({name: _on_one_line(text) for name, text in values.items()})
    except (SyntaxError, ValueError, RecursionError):
        # Some value is printed as no expression, so the text is shown as it is, and cannot be pasted.
        return _Description("\n".join([_as_arguments(values), *steps]))

    # Python has no literal for these two floats. Where there is a string, a match might lie inside it.
    if "'" not in arguments:
        arguments = re.sub(r"(?<=[=\[( -])(nan|inf)(?=[,\])]|$)", r"float('\1')", arguments)
    has_every_argument = bool(values) and len(values) == len(execution.drawn_parameters)
    if has_every_argument:
        return _Description(arguments, paste=f"@example({arguments})")
    return _Description("\n".join(text for text in (arguments, *steps) if text))


def _drawn_arguments(call: str, drawn_parameters: Collection[str]) -> dict[str, str]:
    """Returns the text of each argument that Hypothesis drew. It prints a call with one `name=value,` on each line.

    An argument from `st.data()` is left out, since its draws are printed as steps.
    """
    _heading, *names_and_texts = re.split(r"\n    (\w+)=", call.removesuffix("\n)"))
    names = names_and_texts[::2]
    texts = names_and_texts[1::2]
    values = {name: text.strip().removesuffix(",") for name, text in zip(names, texts, strict=True)}
    return {name: text for name, text in values.items() if name in drawn_parameters and text != "data(...)"}


def _on_one_line(expression: str) -> str:
    """Returns an expression without its line breaks and comments, and raises if the text is none."""
    return ast.unparse(ast.parse(expression, mode="eval"))


def _as_arguments(values: dict[str, str]) -> str:
    return ", ".join(f"{name}={text}" for name, text in values.items())


def made_up_in(example: Example) -> Iterator[str]:
    """Yields the numbers and texts in an example's input that Hypothesis made up, which an output may therefore show.

    Not every text is such, since a strategy may also hand on a value that it was given.
    """
    without_texts = LITERAL.sub("", example.input)
    yield from re.findall(r"\b\d+\b", without_texts)

    drawn_bytes = _drawn_bytes(example.choices)
    for literal in LITERAL.findall(example.input):
        text = value_of(literal)
        encoding = "latin-1" if literal.startswith("b") else "utf-8"
        was_drawn = text.encode(encoding, "replace") in drawn_bytes
        distinct_letters = {character for character in text if character.isalnum()}
        if was_drawn or len(distinct_letters) <= _MAX_LETTERS_OF_A_SHRUNK_TEXT:
            yield literal


def _drawn_bytes(choices: str) -> bytes:
    """Returns Hypothesis's blob of the choices, which holds each drawn text as it is, or nothing if it is damaged."""
    try:
        blob = base64.b64decode(choices.partition(":")[2])
        is_compressed = blob.startswith(b"\1")
        return zlib.decompress(blob[1:]) if is_compressed else blob
    except (ValueError, zlib.error):
        return b""
