"""Rows of text as aligned columns."""

from collections.abc import Sequence

from pytest_maremark.record.text import printable

MAX_ALIGNED = 60


def aligned(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    """A row's last cell may run on, and so does not widen its column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    for row in cells:
        while row and not row[-1]:
            row.pop()
    widths = [
        max(
            (len(row[column]) for row in cells if column < len(row) - 1 and len(row[column]) <= MAX_ALIGNED),
            default=0,
        )
        for column in range(max(map(len, cells), default=0))
    ]
    return [
        (
            indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False) if width or cell)
        ).rstrip()
        for row in cells
    ]
