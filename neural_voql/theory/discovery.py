"""The region that a path has discovered, S_k in "Hunting Games"."""

import numpy as np
from numpy.typing import ArrayLike


def discovered(points: ArrayLike, radius: float) -> np.ndarray:
    """Its size after each point, in balls of this radius: a point starts a new ball if it lies in none so far."""
    path = np.asarray(points, float).reshape(len(np.asarray(points)), -1)
    uncovered, founders = np.arange(len(path)), np.zeros(len(path), np.int64)
    while len(uncovered):
        founders[uncovered[0]] = 1
        uncovered = uncovered[np.square(path[uncovered] - path[uncovered[0]]).sum(1) > radius**2]
    return founders.cumsum()


def reach(points: ArrayLike) -> np.ndarray:
    """The largest norm so far, after each point: the growth function that the path itself shows."""
    path = np.asarray(points, float)
    return np.maximum.accumulate(np.linalg.norm(path.reshape(len(path), -1), axis=1))
