"""The seconds that `--maremark-costs` or a deadline allows. Without either, only counted effort bounds the search."""

import math

from pytest_maremark import system
from pytest_maremark.record.events import OUT_OF_TIME

from . import thresholds


class Cap:
    """The time at which the search stops taking on new work. It begins to run when it is made."""

    def __init__(self, given_seconds: float | None, seconds_to_the_deadline: float) -> None:
        allowed_by_the_deadline = 0.0
        if seconds_to_the_deadline > thresholds.SECONDS_TO_START_A_SEARCH:
            allowed_by_the_deadline = thresholds.SHARE_OF_THE_TIME_TO_A_DEADLINE * seconds_to_the_deadline
        seconds = min(given_seconds or math.inf, allowed_by_the_deadline)
        self.reason = "the seconds of --maremark-costs were spent" if seconds == given_seconds else OUT_OF_TIME
        """The user is given this reason for each function that the cap left unmeasured (see `account.py`)."""
        self._ends_at = system.seconds() + seconds

    @property
    def is_reached(self) -> bool:
        return system.seconds() >= self._ends_at
