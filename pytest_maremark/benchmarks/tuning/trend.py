"""A rough model of the scores so far, which tells the climb where to look first. It never decides anything."""

from collections.abc import Mapping, Sequence

import numpy as np

from .space import Point


class Trend:
    """One parabola along each axis, fitted most closely to the best points."""

    def __init__(self, scores: Mapping[Point, float], lengths: Sequence[int]) -> None:
        ranked = sorted(scores, key=scores.__getitem__)
        self._places = [np.linspace(-1, 1, length) for length in lengths]
        places = np.array([[axis[index] for axis, index in zip(self._places, one, strict=True)] for one in ranked])
        terms = np.hstack([places, places**2, np.ones((len(ranked), 1))])
        weighted = terms.T / (1 + np.arange(len(ranked)) / len(lengths))
        # The ridge keeps it solvable while there are fewer points than terms.
        fit = np.linalg.solve(
            weighted @ terms + 1e-3 * np.eye(terms.shape[1]), weighted @ [scores[one] for one in ranked]
        )
        self._curves = [fit[axis] * x + fit[axis + len(lengths)] * x**2 for axis, x in enumerate(self._places)]

    def __call__(self, point: Point) -> float:
        return float(sum(curve[index] for curve, index in zip(self._curves, point, strict=True)))

    @property
    def lowest(self) -> Point:
        return tuple(int(curve.argmin()) for curve in self._curves)
