"""The account says, for each changed function and each metric, what was done or why nothing was.

It is shown to the user, so that a function which was not measured is not taken for one that is fine. A *gap* is a
metric that was not tried on a function. A *lead* is a first sign that a cost differs (see `leads.py`).
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pytest_maremark.record.events import Weighed

_NO_REASON_GIVEN = "no test that was compared calls it"


class Account:
    """Nothing counts as done unless a metric says so. Of several reasons for one gap, the first is kept."""

    def __init__(self, functions: Iterable[str], metrics: Sequence[str]) -> None:
        self._functions = sorted(functions)
        self._metrics = metrics
        # Both map a function, and then a metric, to a text for the user.
        self._done: dict[str, dict[str, str]] = defaultdict(dict)
        self._gaps: dict[str, dict[str, str]] = defaultdict(dict)

    def note_done(self, functions: Iterable[str], metric: str, what: str) -> None:
        for function in functions:
            self._done[function].setdefault(metric, what)

    def note_gap(self, functions: Iterable[str], why: str, *metrics: str) -> None:
        """Notes why these metrics, or all if none is given, were not tried on these functions.

        The reason is shown only where nothing has been done in the end.
        """
        for function in functions:
            for metric in metrics or self._metrics:
                self._gaps[function].setdefault(metric, why)

    def take_back(self, functions: Iterable[str], why: str, *metrics: str) -> None:
        """Turns what was done into a gap, because it was left unfinished, as when a lead was not followed."""
        for function in functions:
            for metric in metrics or self._metrics:
                self._done[function].pop(metric, None)
                self._gaps[function][metric] = why

    def close(self) -> Weighed:
        """Returns the record's line. A function counts as weighed only if it has no gap."""
        weighed = []
        done = {}
        gaps = {}
        for function in self._functions:
            done[function] = self._done[function]
            missing = [metric for metric in self._metrics if metric not in done[function]]
            if missing:
                reasons = self._gaps[function]
                gaps[function] = {metric: reasons.get(metric, _NO_REASON_GIVEN) for metric in missing}
            else:
                weighed.append(function)
        return Weighed(functions=weighed, done=done, gaps=gaps)
