"""The seconds that `--maremark-costs` or a deadline allows. Without either, only counted effort bounds the search."""

import math

from pytest_maremark import system
from pytest_maremark.record.events import OUT_OF_TIME

_SHARE_BEFORE_A_DEADLINE = 0.5
"""The rest is kept back, since a lead that may block is followed to its end."""
_SECONDS_TO_START = 2


class Cap:
    def __init__(self, given: float | None, seconds_to_the_deadline: float) -> None:
        allowed = _SHARE_BEFORE_A_DEADLINE * seconds_to_the_deadline * (seconds_to_the_deadline > _SECONDS_TO_START)
        seconds = min(given or math.inf, allowed)
        self.reason = "the seconds of --maremark-costs were spent" if seconds == given else OUT_OF_TIME
        self._ends_at = system.seconds() + seconds

    @property
    def is_reached(self) -> bool:
        return system.seconds() >= self._ends_at
