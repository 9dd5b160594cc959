"""The parts of one property's spec, and how they differ between two trees."""

import ast
import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from .neutral import with_locals_numbered

MAX_DIFF_LINES = 24
MAX_SHOWN_BYTES = 2**18


class Part(NamedTuple):
    kind: Literal["definition", "import", "effects", "data", "library"]
    path: str
    name: str
    text: str
    """What is hashed."""
    statements: Sequence[ast.stmt] = ()

    @property
    def label(self) -> str:
        return "::".join(filter(None, (self.path, self.name)))


Parts = Mapping[str, Part]


def text_of(statements: Sequence[ast.stmt]) -> str:
    return "\n".join(ast.unparse(with_locals_numbered(one)) for one in statements)


def as_written(part: Part, source: bytes) -> dict[int, str]:
    """Its lines by number, from its file."""
    if part.kind == "data" and (len(source) > MAX_SHOWN_BYTES or b"\0" in source):
        return {1: f"{len(source):,} bytes, with the digest {part.text[-12:]}"}
    if part.kind in ("import", "library"):
        return dict(enumerate(("\n".join(map(ast.unparse, part.statements)) or part.text).splitlines(), start=1))
    lines = {number: line.decode(errors="replace") for number, line in enumerate(source.splitlines(), start=1)}
    own = {number for statement in part.statements for number in _line_numbers(statement)}
    return {number: line for number, line in lines.items() if number in own or part.kind == "data"}


def _line_numbers(statement: ast.stmt) -> Iterator[int]:
    first = min(getattr(node, "lineno", 0) for node in (statement, *getattr(statement, "decorator_list", ())))
    if isinstance(statement, ast.ClassDef):  # without the other tests
        yield from range(first, statement.lineno + 1)
        yield from (number for member in statement.body for number in _line_numbers(member))
    else:
        yield from range(first, (getattr(statement, "end_lineno", None) or first) + 1)


def short_diff(old: Mapping[int, str], new: Mapping[int, str]) -> tuple[str, int | None]:
    """With the first line of `new` that differs."""
    before, after = list(old.values()), list(new.values())
    lines = list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:]
    lines = ["..." if line.startswith("@@") else line[:200] for line in lines]
    if len(lines) > MAX_DIFF_LINES:
        lines[MAX_DIFF_LINES:] = [f"... and {len(lines) - MAX_DIFF_LINES:,} more lines"]
    differing = (number for number, mine, theirs in zip(new, after, before, strict=False) if mine != theirs)
    return "\n".join(lines), next(differing, max(new, default=None))
