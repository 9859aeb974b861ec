"""Eluder dimensions: Definition 2 of the VOQL paper, and Definition 6.2 of "Hunting Games"."""

import numpy as np
from numpy.typing import ArrayLike

from neural_voql.errors import UsageError
from neural_voql.theory.classes import FunctionClass


def d_squared(
    functions: FunctionClass, queries: ArrayLike, points: ArrayLike, sigmas: ArrayLike = 1.0, ridge: float = 1.0
) -> np.ndarray:
    """D² at each query, after `points` with the noise levels `sigmas`. `ridge` is the paper's λ."""
    asked = np.asarray(queries)
    seen = np.asarray(points, asked.dtype if not np.size(points) else None).reshape(-1, *asked.shape[1:])
    return functions.ratios(seen, _weights(sigmas, len(seen), ridge), asked, ridge)


def generalised_eluder_dimension(
    functions: FunctionClass, points: ArrayLike, sigmas: ArrayLike = 1.0, ridge: float = 1.0
) -> float:
    """Σᵢ min(1, D²(zᵢ; z₁ … zᵢ₋₁) / σᵢ²) along this sequence. The class's own is the largest over all sequences."""
    path = np.asarray(points)
    weights = _weights(sigmas, len(path), ridge)
    terms = (functions.ratios(path[:i], weights[:i], path[i : i + 1], ridge)[0] * weights[i] for i in range(len(path)))
    return float(sum(min(term, 1) for term in terms))


def eluder_estimate(functions: FunctionClass, points: ArrayLike, epsilon: float) -> int:
    """A lower bound on the dimension at ε: the length of one sequence among the points, taken greedily in their order,
    in which two members can agree within ε on all earlier points and still differ by more at the next.

    Definition 6.1 compares the sum of squares with ε. The lemmas need ε², which is what is used here.
    """
    if not epsilon > 0:
        raise UsageError(f"epsilon must be above 0, not {epsilon}.")
    left = np.asarray(points)
    taken = left[:0]
    while len(left := left[functions.gaps(taken, left, epsilon) > epsilon * (1 + 1e-9)] if len(left) else left):
        taken, left = np.concatenate([taken, left[:1]]), left[1:]
    return len(taken)


def _weights(sigmas: ArrayLike, count: int, ridge: float) -> np.ndarray:
    levels = np.asarray(sigmas, float)
    if levels.shape not in ((), (count,)) or not (levels > 0).all() or not ridge > 0:
        raise UsageError(f"Give one sigma, or one for each of the {count} points; they and the ridge must be above 0.")
    return np.broadcast_to(levels, count) ** -2
