"""Closing in on the number at which a branch turns, where `>` and `>=` give different answers.

A bound seldom applies to an argument itself, but to a total or a product. Two scripts that differ in one number and
take different branches have such a bound between them. Probing that range again and again finds it.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from . import thresholds

_DECIMALS = 3
"""Floats are probed down to so many places, since bounds are seldom finer."""


@dataclass
class Boundary:
    """A range of one number. Its scripts take the branches `near_path` at `near`, and others at `far`."""

    near: float
    far: float
    near_path: Hashable

    def probes(self) -> list[float]:
        """Returns the roundest numbers that cut the range evenly, from near to far. A closed range has none."""
        count = thresholds.PROBES_OF_A_BOUNDARY
        evenly = [self.near + (self.far - self.near) * step / (count + 1) for step in range(1, count + 1)]
        low, high = sorted((self.near, self.far))
        is_whole = isinstance(self.near, int) and isinstance(self.far, int)
        for decimals in range(1 if is_whole else _DECIMALS + 1):
            rounded = [round(number) if is_whole else round(number, decimals) for number in evenly]
            inside = [number for number in dict.fromkeys(rounded) if low < number < high]
            if inside:
                return inside
        return []

    def narrow(self, probes: Sequence[float], paths: Sequence[Hashable]) -> None:
        for number, path in zip(probes, paths, strict=True):
            if path != self.near_path:
                self.far = number
                return
            self.near = number
