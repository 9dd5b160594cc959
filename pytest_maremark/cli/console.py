"""Lines for the terminal, whatever its encoding, and progress."""

import math
import os
import shutil
import sys
from collections.abc import Iterable

from .. import system

_COLOURS = {
    "ACCEPT": 32,
    "MAY MERGE": 32,
    "NOT SLOWER": 32,
    "SLOWER": 31,
    "BROKEN": 31,
    "REJECT": 31,
    "INCOMPLETE": 31,
    "SPEC REVIEW": 33,
    "PROPOSE FREEZE": 33,
}


def encodable(text: str, encoding: str | None) -> str:
    if not (encoding or "ascii").lower().startswith("utf"):
        text = text.replace("µ", "u")
    return text.encode(encoding or "ascii", errors="backslashreplace").decode(encoding or "ascii")


def say(lines: Iterable[str]) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in lines:
        word = line.partition("  ")[0]
        if coloured and word in _COLOURS:
            line = f"\x1b[1;{_COLOURS[word]}m{word}\x1b[0m{line[len(word) :]}"
        print(encodable(line, sys.stdout.encoding))
    sys.stdout.flush()


class Progress:
    """One line that is redrawn on a terminal; elsewhere, a plain line every few seconds."""

    def __init__(self) -> None:
        self._live = sys.stdout.isatty()
        self._stage = ""
        self._began = self._shown = self._end = 0.0

    def stage(self, text: str) -> None:
        self._stage, self._began, self._end = text, system.seconds(), math.inf
        self._show(text)

    def advance(self, done: int, total: int, share: float | None = None) -> None:
        """`share` is how much of the stage's work is behind, if not all steps are alike."""
        share = done / total if share is None else share
        now = system.seconds()
        if now - self._shown < (0.2 if self._live else 5):
            return
        text = f"{self._stage}: {done} of {total} done"
        if share >= 0.1:
            # The end is only ever brought forward. Once it has passed, no time is promised.
            self._end = min(self._end, self._began + (now - self._began) / share)
            if (left := self._end - now) >= 1:
                text += f", about {left:.0f} s left" if left < 90 else f", about {left / 60:.0f} min left"
        self._show(text)

    def clear(self) -> None:
        if self._live:
            print("\r\x1b[K", end="", flush=True)

    def _show(self, text: str) -> None:
        self._shown = system.seconds()
        self.clear()
        text = encodable(text, sys.stdout.encoding)
        if self._live:
            print(text[: shutil.get_terminal_size().columns - 1], end="", flush=True)
        else:
            print(text, flush=True)
