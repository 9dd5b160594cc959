"""Lines for the terminal, whatever its encoding, and progress."""

import os
import shutil
import sys
from collections.abc import Iterable

from pytest_maremark import system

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
    """One line that is redrawn on a terminal. A log gets a line when there is news, and never the same one twice."""

    def __init__(self) -> None:
        self._live = sys.stdout.isatty()
        self.current_stage = "starting"
        self._began = self._shown = 0.0
        self._done: int | None = None
        self._said: set[str] = set()

    def stage(self, text: str) -> None:
        self.current_stage, self._began, self._done = text, system.seconds(), None
        self._show(text)

    def advance(self, done: int, total: int, share: float | None = None) -> None:
        """`share` is how much of the stage's time is likely behind, if not all steps are alike."""
        share, now = done / total if share is None else share, system.seconds()
        if now - self._shown < (0.2 if self._live else 5 if done != self._done else 30):
            return
        self._done, spent = done, now - self._began
        text = f"{self.current_stage}: {done} of {total} done after {_roughly(spent)}"
        if share >= 0.1 and (left := spent / share - spent) >= 1:
            text += f", about {_roughly(left)} left"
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
        elif text not in self._said:
            self._said.add(text)
            print(text, flush=True)


def _roughly(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 150 else f"{seconds / 60:.0f} min"
