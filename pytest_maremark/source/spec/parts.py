"""The parts of one check's spec, and how an edit of a part is shown to a reviewer.

`closures.py` finds a check's parts, by following the names in its test. The check's hashes are made from their texts.
"""

import ast
import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from .numbering import with_locals_numbered

_MAX_DIFF_LINES = 24
"""A diff is cut after this many lines, so that one edit does not flood the verdict."""
_MAX_DIFF_LINE_LENGTH = 200
"""A line of a diff is cut after this many characters, for the same reason."""
_DIFF_HEADER_LINES = 3
"""A unified diff opens with `---`, `+++` and the `@@` of its first hunk, none of which is shown."""
_MAX_SHOWN_BYTES = 2**18
"""A larger data file is described by its size and digest, and is not compared line by line."""
_SHOWN_DIGEST_DIGITS = 12
"""This many digits of such a file's digest let a reader see that two versions differ."""


class Part(NamedTuple):
    """One thing that a check depends on.

    | Kind | It is |
    |---|---|
    | definition | the statements of a spec module that make or change one name, or that declare one option |
    | import | what an imported name stands for |
    | effects | the statements of a spec module that may affect any test, or else the whole module |
    | data | a file that one of the check's strings may name |
    | library | the checking helpers or constants of one name in the code under test |
    """

    kind: Literal["definition", "import", "effects", "data", "library"]
    path: str
    """It is empty for a library part, which may come from several files."""
    name: str
    """It is empty for effects and data."""
    text: str
    """The text that is hashed."""
    statements: Sequence[ast.stmt] = ()

    @property
    def label(self) -> str:
        """The part's path and name as `path::name`, or whichever of the two it has."""
        if self.path and self.name:
            return f"{self.path}::{self.name}"
        return self.path or self.name


Parts = Mapping[str, Part]
"""The parts of one check, by their labels."""


def text_of(statements: Sequence[ast.stmt]) -> str:
    """Returns the text by which these statements are hashed and compared."""
    return "\n".join(ast.unparse(with_locals_numbered(statement)) for statement in statements)


def as_written(part: Part, source: bytes) -> dict[int, str]:
    """Returns the lines to show for a part, by their numbers. `source` is the content of the part's file."""
    if part.kind == "data" and (len(source) > _MAX_SHOWN_BYTES or b"\0" in source):
        return {1: f"{len(source):,} bytes, with the digest {part.text[-_SHOWN_DIGEST_DIGITS:]}"}
    if part.kind in ("import", "library"):  # These have no lines of their own in one file.
        unparsed = "\n".join(ast.unparse(statement) for statement in part.statements)
        text = unparsed or part.text
        return dict(enumerate(text.splitlines(), start=1))

    lines = {number: line.decode(errors="replace") for number, line in enumerate(source.splitlines(), start=1)}
    if part.kind == "data":
        return lines
    numbers_in_part: set[int] = set()
    for statement in part.statements:
        numbers_in_part.update(_line_numbers(statement))
    return {number: line for number, line in lines.items() if number in numbers_in_part}


def _line_numbers(statement: ast.stmt) -> Iterator[int]:
    """Yields the numbers of the statement's lines, from its first decorator on."""
    decorators = getattr(statement, "decorator_list", ())
    first = min(getattr(node, "lineno", 0) for node in (statement, *decorators))
    if isinstance(statement, ast.ClassDef):
        # The other tests were taken out of the class, so only the lines of its remaining members count.
        yield from range(first, statement.lineno + 1)
        for member in statement.body:
            yield from _line_numbers(member)
    else:
        last = getattr(statement, "end_lineno", None) or first
        yield from range(first, last + 1)


def short_diff(old: Mapping[int, str], new: Mapping[int, str]) -> tuple[str, int | None]:
    """Returns a diff of two results of `as_written`, and the number of the first line of `new` that differs."""
    diff = list(difflib.unified_diff(list(old.values()), list(new.values()), n=1, lineterm=""))
    shown = []
    for line in diff[_DIFF_HEADER_LINES:]:
        starts_a_hunk = line.startswith("@@")
        shown.append("..." if starts_a_hunk else line[:_MAX_DIFF_LINE_LENGTH])
    excess = len(shown) - _MAX_DIFF_LINES
    if excess > 0:
        shown = [*shown[:_MAX_DIFF_LINES], f"... and {excess:,} more lines"]
    return "\n".join(shown), _first_differing_line(old, new)


def _first_differing_line(old: Mapping[int, str], new: Mapping[int, str]) -> int | None:
    """Falls back on the last line of `new` where one version only goes on for longer, and on None if it is empty."""
    for (number, new_line), old_line in zip(new.items(), old.values(), strict=False):
        if new_line != old_line:
            return number
    return max(new, default=None)
