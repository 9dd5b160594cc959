"""From what Hypothesis prints about a failing example to its input as text, and an `@example` to paste."""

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
from pytest_maremark.runner.items.witness import witnesses

_MOST_LETTERS_OF_A_SHRUNK_TEXT = 5
"""Different ones, as in `0@A.com`. A text may be built from several draws, and shrinking leaves it this plain."""


class Execution(NamedTuple):
    """One call of a test's body."""

    error: BaseException | None
    choices: str
    """Which `@given` of the test it was, and what it drew. Empty for an `@example`."""
    printed: Sequence[str]
    drawn: Collection[str]
    """The parameters that Hypothesis fills."""


def example_of(
    seeded: Seeded,
    inquiry: ExampleRequest,
    executions: Sequence[Execution],
    errors: Sequence[BaseException],
    root: Path,
    name: str,
) -> Example:
    """The last execution that failed as asked is the smallest. `errors` are the test's own."""
    candidates = [*(Execution(error, "", (), ()) for error in errors), *executions]
    failed = [(one, witness) for one in candidates if one.error for witness in witnesses(one.error, root, name)]
    kind = inquiry.witness.partition("#")[0]
    # In a `@given` that the test runs as it goes, the way from the test to the failure is not yet known.
    alike = [pair for pair in failed if pair[1].key.partition("#")[0] == kind]
    alike.sort(key=lambda pair: (pair[0] in executions, pair[1].key == inquiry.witness))
    execution = alike[-1][0] if alike else next(reversed(executions), Execution(None, "", (), ()))
    text, paste = _described(execution)
    return Example(
        property_id=seeded.property_id,
        seed=seeded.seed,
        witness=inquiry.witness,
        input=clip(text),
        paste=paste if len(paste) < 2000 else "",
        assertion=clip(alike[-1][1].statement, 300) if alike else "",
        message=alike[-1][1].message if alike else "",
        choices=execution.choices,
    )


def _described(execution: Execution) -> tuple[str, str]:
    call, *steps = execution.printed or [""]
    parts = re.split(r"\n    (\w+)=", call.removesuffix("\n)"))[1:]
    values = {name: text.strip().removesuffix(",") for name, text in zip(parts[::2], parts[1::2], strict=True)}
    values = {name: text for name, text in values.items() if name in execution.drawn and text != "data(...)"}
    try:
        arguments = ", ".join(f"{name}={ast.unparse(ast.parse(text, mode='eval'))}" for name, text in values.items())
    except (SyntaxError, ValueError, RecursionError):
        return "\n".join([", ".join(f"{name}={text}" for name, text in values.items()), *steps]), ""
    is_whole = bool(values) and len(values) == len(execution.drawn)
    arguments = (
        re.sub(r"(?<=[=\[( -])(nan|inf)(?=[,\])]|$)", r"float('\1')", arguments) if "'" not in arguments else arguments
    )
    return "\n".join(
        filter(None, [arguments, *([] if is_whole else steps)])
    ), f"@example({arguments})" if is_whole else ""


def made_up_in(example: Example) -> Iterator[str]:
    """Yields the numbers and texts that Hypothesis made up. A strategy may also hand on a value that it was given."""
    yield from re.findall(r"\b\d+\b", LITERAL.sub("", example.input))
    drawn = _drawn_bytes(example.choices)
    for literal in LITERAL.findall(example.input):
        text = value_of(literal)
        encoded = text.encode("latin-1" if literal.startswith("b") else "utf-8", "replace")
        if encoded in drawn or len(set(filter(str.isalnum, text))) <= _MOST_LETTERS_OF_A_SHRUNK_TEXT:
            yield literal


def _drawn_bytes(choices: str) -> bytes:
    """Hypothesis's blob holds each drawn text as it is. Its first byte says whether the rest is compressed."""
    try:
        blob = base64.b64decode(choices.partition(":")[2])
        return zlib.decompress(blob[1:]) if blob.startswith(b"\1") else blob
    except (ValueError, zlib.error):
        return b""
