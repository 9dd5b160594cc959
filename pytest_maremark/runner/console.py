"""Printing results and progress to the standard output, whatever its encoding."""

import os
import shutil
import sys
from collections.abc import Iterable

from pytest_maremark import system

# These are ANSI's codes for the colour of text.
_RED = 31
_GREEN = 32
_YELLOW = 33
_COLOURS_BY_VERDICT = {
    "ACCEPT": _GREEN,
    "MAY MERGE": _GREEN,
    "NOT SLOWER": _GREEN,
    "SLOWER": _RED,
    "BROKEN": _RED,
    "REJECT": _RED,
    "INCOMPLETE": _RED,
    "NEEDS REVIEW": _YELLOW,
    "ALREADY FAILING": _YELLOW,
}
_ERASE_THE_LINE = "\r\x1b[K"

_REDRAW_INTERVAL_S = 0.2
"""The least time between two updates on a terminal, where each one replaces the last."""
_LOG_INTERVAL_S = 5
"""The least time between two updates in a log, where each one adds a line."""
_IDLE_LOG_INTERVAL_S = 30
"""The same while no further step is done, so that the line only shows that the run is alive."""
_MIN_SHARE_FOR_AN_ESTIMATE = 0.1
"""The share of a stage that must be done before the time that is left is estimated from it."""
_MIN_ESTIMATE_S = 1
"""Times are shown in whole seconds, so a shorter estimate is left out."""
_SHOWN_IN_MINUTES_FROM_S = 150
"""A duration of this length or more is rounded to minutes."""


def encodable(text: str, encoding: str | None) -> str:
    """Returns the text with an escape for each character that the encoding lacks. None stands for ASCII."""
    encoding = encoding or "ascii"
    if not encoding.lower().startswith("utf"):
        text = text.replace("µ", "u")  # "us" reads better than an escape
    return text.encode(encoding, errors="backslashreplace").decode(encoding)


def say(lines: Iterable[str]) -> None:
    """Prints the lines. On a terminal, a verdict at the start of a line is coloured."""
    uses_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in lines:
        if uses_colour:
            line = _with_coloured_verdict(line)
        print(encodable(line, sys.stdout.encoding))
    sys.stdout.flush()


def _with_coloured_verdict(line: str) -> str:
    verdict, separator, rest = line.partition("  ")
    if verdict not in _COLOURS_BY_VERDICT:
        return line
    return f"\x1b[1;{_COLOURS_BY_VERDICT[verdict]}m{verdict}\x1b[0m{separator}{rest}"


class Progress:
    """Shows how far the current stage has come.

    A terminal gets one line that is redrawn. A log gets a new line from time to time, and never the same one twice.
    """

    def __init__(self) -> None:
        self.current_stage = "starting"
        self._is_a_terminal = sys.stdout.isatty()
        self._stage_began_at = 0.0
        self._last_shown_at = 0.0
        self._last_shown_count: int | None = None
        self._logged_lines: set[str] = set()

    def stage(self, text: str) -> None:
        """Begins a stage, which `text` describes."""
        self.current_stage = text
        self._stage_began_at = system.seconds()
        self._last_shown_count = None
        self._show(text)

    def advance(self, done: int, total: int, share: float | None = None) -> None:
        """Reports that `done` of the stage's `total` steps are over.

        If the steps are not all alike, `share` says how much of the stage's time has likely passed.
        """
        if share is None:
            share = done / total
        now = system.seconds()
        if now - self._last_shown_at < self._seconds_between_updates(done):
            return
        self._last_shown_count = done
        seconds_spent = now - self._stage_began_at
        text = f"{self.current_stage}: {done} of {total} done after {_rough_duration(seconds_spent)}"
        if share >= _MIN_SHARE_FOR_AN_ESTIMATE:
            seconds_left = seconds_spent / share - seconds_spent
            if seconds_left >= _MIN_ESTIMATE_S:
                text += f", about {_rough_duration(seconds_left)} left"
        self._show(text)

    def clear(self) -> None:
        """Erases the line from a terminal, so that other output can take its place."""
        if self._is_a_terminal:
            print(_ERASE_THE_LINE, end="", flush=True)

    def _seconds_between_updates(self, done: int) -> float:
        if self._is_a_terminal:
            return _REDRAW_INTERVAL_S
        if done != self._last_shown_count:
            return _LOG_INTERVAL_S
        return _IDLE_LOG_INTERVAL_S

    def _show(self, text: str) -> None:
        self._last_shown_at = system.seconds()
        self.clear()
        text = encodable(text, sys.stdout.encoding)
        if self._is_a_terminal:
            width = shutil.get_terminal_size().columns - 1  # a line that wraps could not be erased
            print(text[:width], end="", flush=True)
        elif text not in self._logged_lines:
            self._logged_lines.add(text)
            print(text, flush=True)


def _rough_duration(seconds: float) -> str:
    if seconds < _SHOWN_IN_MINUTES_FROM_S:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min"
