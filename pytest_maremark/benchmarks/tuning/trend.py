"""A rough model of the scores so far, which tells the climb where to try first. It never decides anything.

The *climb* is the part of a tuning's search that moves from good candidates to their neighbours (see `search.py`). Each
parameter is an *axis*, and a *point* has an index into the values of each.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from .space import Point

_RIDGE = 1e-3
"""This is added to the diagonal of the equations, and keeps them solvable while there are fewer points than terms."""


class Trend:
    """Models a score as a sum of one parabola along each axis. A lower score is a faster candidate.

    The fit is by weighted least squares. A point's weight falls with its rank, so the best are fitted most closely.
    """

    def __init__(self, scores: Mapping[Point, float], axis_lengths: Sequence[int]) -> None:
        axis_count = len(axis_lengths)
        ranked_points = sorted(scores, key=lambda point: scores[point])
        ranked_scores = [scores[point] for point in ranked_points]

        # The indexes of each axis are spread from -1 to 1, whatever its length.
        axis_coordinates = [np.linspace(-1, 1, length) for length in axis_lengths]
        rows = []
        for point in ranked_points:
            rows.append([coordinates[index] for coordinates, index in zip(axis_coordinates, point, strict=True)])

        # There is a row for each point, with a linear term for each axis, a square for each axis, and a constant.
        linear_terms = np.array(rows)
        constant_term = np.ones((len(ranked_points), 1))
        terms = np.hstack([linear_terms, linear_terms**2, constant_term])
        ranks = np.arange(len(ranked_points))
        weighted_terms = terms.T / (1 + ranks / axis_count)
        normal_matrix = weighted_terms @ terms + _RIDGE * np.eye(terms.shape[1])
        coefficients = np.linalg.solve(normal_matrix, weighted_terms @ ranked_scores)

        self._parabolas = []
        """For each axis, this has the parabola's height at each index."""
        for axis, coordinates in enumerate(axis_coordinates):
            slope = coefficients[axis]
            curvature = coefficients[axis_count + axis]
            self._parabolas.append(slope * coordinates + curvature * coordinates**2)

    def predict(self, point: Point) -> float:
        """Returns the expected score of a point, apart from a constant that is the same for all."""
        return float(sum(parabola[index] for parabola, index in zip(self._parabolas, point, strict=True)))

    @property
    def best_point(self) -> Point:
        """Gives the point with the lowest expected score. The space may not allow it."""
        return tuple(int(parabola.argmin()) for parabola in self._parabolas)
