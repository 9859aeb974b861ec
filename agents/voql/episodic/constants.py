"""The parameters of Algorithm 1 in an episode: the paper's own, or practical ones."""

from dataclasses import dataclass
from math import log, sqrt

_RANGE = 2.0  # L. Functions of the class lie in [0, L], and f₂ is clipped at 2.
_LAMBDA = 1.0


@dataclass(frozen=True)
class Constants:
    alpha: float
    """α: the least σ̄."""
    ridge: float
    """λ / 4B², which Lemma 7 adds to Σ."""
    radius1: float
    """√(β₁² + λ). b₁ is this many weighted widths."""
    radius2: float
    hidden: float
    """The multiplier of D in Eq. 4."""
    per_gap: float
    """The square of the multiplier of √(f₂ − f₋₂) in Eq. 12."""
    per_width: float
    """The same for √D."""
    threshold: float
    """u, of Eq. 9."""
    epsilon: float = 0.0
    equal_sigma: float = 1.0
    """σ̄ of every row, without weights."""
    luck: float = 0.0
    """Not in the paper. With weights, b₁ gains this many times D² times the noise of the step's rewards, and a pair is
    taken to share that noise until it has data of its own.
    """


def practical(episode: int) -> Constants:
    """Chosen for the least regret on small MDPs. docs/regret.md has the method."""
    growth = sqrt(1 + 0.05 * log(episode))
    return Constants(
        alpha=0.12,
        ridge=5e-4,
        radius1=0.04 * growth,
        radius2=0.14 * growth,
        hidden=3e-3,
        per_gap=2e-4,
        per_width=4e-3,
        threshold=60 / sqrt(episode),
        equal_sigma=0.36,
        luck=0.6 * log(episode + 1),
    )


def largest_delta(episodes: int, horizon: int) -> float:
    """Theorem 6 needs δ below this."""
    return 1 / (episodes + horizon**2 + 11)


def theoretical(episode: int, episodes: int, horizon: int, dimension: int, delta: float) -> Constants:
    """Table 3 and Theorem 15, for an ε-cover of a linear class whose weights are no longer than B = 2√d.

    Where the paper gives only an order (log N, log N_b, d_α and u), the constant in front is taken to be 1.
    """
    t, size, bound = episode, episodes * horizon, 2 * sqrt(dimension)
    alpha, epsilon = 1 / sqrt(size), 1 / (8 * size * episodes)
    log_delta = log((episodes + 1) * (horizon + 1) / delta)  # log(1 / δ_{t,h})
    log_n = dimension * log(1 + bound / epsilon)
    weighted_levels = log((2 * log(4 * _RANGE * episodes / alpha) + 2) * (log(8 * _RANGE / alpha**2) + 2))
    upsilon = sqrt(2 * log_n + weighted_levels + log_delta)  # Eq. 14

    def beta1(t: int) -> float:  # Eq. 13
        return sqrt(6 * sqrt(_LAMBDA) + 156) * upsilon + sqrt(8 * t * _RANGE / alpha**2 * epsilon)

    log_nb = dimension**2 * log(1 + bound**2 * sqrt(dimension) * beta1(episodes) / (_LAMBDA * epsilon**2))  # Lemma 7
    iota = 3 * sqrt(log_n + log_nb + weighted_levels + log_delta)  # Eq. 15

    def iota_squared(levels: int) -> float:  # Eq. 18 and 21
        count = (2 * log(levels * _RANGE * episodes) + 2) * (log(levels * _RANGE) + 2)
        return 2 * (log_n + log_nb + log(count) + log_delta)

    radius2 = sqrt(2 * (24 * _RANGE + 21) * iota_squared(18) + 20 * t * _RANGE * epsilon + _LAMBDA)  # Eq. 17
    # Eq. 20. Table 3 has 11 + 9L here, and the proof 11L + 9.
    radius_g = sqrt(8 * (11 * _RANGE + 9) * iota_squared(32) + 32 * t * _RANGE * epsilon + _LAMBDA)
    eluder = dimension * log(1 + bound**2 * episodes / (alpha**2 * dimension * _LAMBDA))  # Lemma 3
    logs = log_n + log(size / (alpha * delta))
    drift = (logs + log_nb) * horizon**2.5 * sqrt(eluder / t) + horizon * epsilon
    return Constants(
        alpha,
        ridge=_LAMBDA / (4 * bound**2),
        radius1=sqrt(beta1(t) ** 2 + _LAMBDA),
        radius2=radius2,
        hidden=radius_g + 2 * _RANGE * radius2,
        per_gap=2 * iota**2,
        per_width=4 * (sqrt(upsilon) + iota) ** 2,
        threshold=sqrt(logs + episodes / alpha**2 * epsilon) * drift + horizon**2 * epsilon + horizon * delta,
        epsilon=epsilon,
    )


def misfit(constants: Constants) -> float:
    """The last term of Eq. 4: 2(1 + L)ε."""
    return 2 * (1 + _RANGE) * constants.epsilon
