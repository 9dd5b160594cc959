"""Rows of text as aligned columns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pytest_maremark.record.text import printable

# A cell with more characters than this does not widen its column, so that one long name does not push every row aside.
_MAX_ALIGNED_LENGTH = 60
_GAP = "  "


def aligned(rows: Iterable[Sequence[str]], indent: str = "") -> list[str]:
    """Returns a line for each row. Rows may differ in length, and a column that is empty throughout takes no room."""
    table = [_printable_cells(row) for row in rows]

    widths: dict[int, int] = defaultdict(int)
    for cells in table:
        # A row's last cell may run on, and so does not widen its column.
        for column, cell in enumerate(cells[:-1]):
            if len(cell) <= _MAX_ALIGNED_LENGTH:
                widths[column] = max(widths[column], len(cell))

    lines = []
    for cells in table:
        padded = []
        for column, cell in enumerate(cells):
            if cell or widths[column]:
                padded.append(cell.ljust(widths[column]))
        line = indent + _GAP.join(padded)
        lines.append(line.rstrip())
    return lines


def _printable_cells(row: Sequence[str]) -> list[str]:
    """Returns the cells with their control characters escaped, and without the empty ones at the end."""
    cells = [printable(cell) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
