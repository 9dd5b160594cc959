"""For each changed function and each metric: what was done, or why nothing was."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pytest_maremark.record.events import Weighed

_NO_REASON_GIVEN = "no test that was compared calls it"


class Account:
    """Nothing counts as done unless a metric says so. Of several reasons for one gap, the first is kept."""

    def __init__(self, functions: Iterable[str], metrics: Sequence[str]) -> None:
        self._functions, self._metrics = sorted(functions), metrics
        self._done: dict[str, dict[str, str]] = defaultdict(dict)
        self._gaps: dict[str, dict[str, str]] = defaultdict(dict)

    def note_done(self, functions: Iterable[str], metric: str, what: str) -> None:
        for function in functions:
            self._done[function].setdefault(metric, what)

    def note_gap(self, functions: Iterable[str], why: str, *metrics: str) -> None:
        """Without `metrics`, it holds for all. It counts only where nothing is done in the end."""
        for function in functions:
            for metric in metrics or self._metrics:
                self._gaps[function].setdefault(metric, why)

    def take_back(self, functions: Iterable[str], why: str, *metrics: str) -> None:
        """What was done for these is not the whole of it, as when a lead was left."""
        for function in functions:
            for metric in metrics or self._metrics:
                self._done[function].pop(metric, None)
                self._gaps[function][metric] = why

    def close(self) -> Weighed:
        done, gaps = {}, {}
        for function in self._functions:
            done[function] = self._done[function]
            missing = [metric for metric in self._metrics if metric not in done[function]]
            if missing:
                gaps[function] = {metric: self._gaps[function].get(metric, _NO_REASON_GIVEN) for metric in missing}
        return Weighed(functions=[name for name in self._functions if name not in gaps], done=done, gaps=gaps)
