"""Linear MDPs (Definition 1 of the VOQL paper). Row a of an observation is φ(x, a), of length at most 1."""

from itertools import product

import numpy as np

from neural_voql.envs.checks import require_whole
from neural_voql.envs.finite import FiniteMDP

_SPARSITY = 0.3  # The concentration of each Dirichlet draw. Below 1, features and next states differ clearly.


class RandomLinearMDP(FiniteMDP):
    """Each pair is a mixture of `dimension` hidden ones, which have new transitions and rewards at every step."""

    def __init__(
        self, states: int = 8, actions: int = 3, horizon: int = 8, dimension: int = 4, mdp_seed: int = 0
    ) -> None:
        require_whole(1, states=states, actions=actions, horizon=horizon, dimension=dimension)
        rng = np.random.default_rng(mdp_seed)
        features = rng.dirichlet(np.full(dimension, _SPARSITY), (states, actions))
        measures = rng.dirichlet(np.full(states, _SPARSITY), (horizon, 1, dimension))
        payments = np.einsum("sad,hd->hsa", features, rng.random((horizon, dimension)))
        super().__init__(features @ measures, payments, lottery=True, features=features)


class HardLinearMDP(FiniteMDP):
    """The instance behind the lower bound of d√(HT) (Zhou, Gu and Szepesvári, 2021), with returns scaled to [0, 1].

    An action is a vector a of `dimension` − 2 signs. From the waiting state it reaches the paying one for good with the
    chance 1 / horizon + ⟨μ, a⟩, for hidden signs μ that are new at every step. Their size is set so that `episodes`
    episodes are too few to find them.
    """

    def __init__(self, dimension: int = 5, horizon: int = 8, episodes: int = 2000, mdp_seed: int = 0) -> None:
        require_whole(3, dimension=dimension, horizon=horizon)
        require_whole(1, episodes=episodes)
        if dimension > 15:
            raise ValueError(
                f"dimension must be at most 15, since there are 2 ** (dimension − 2) actions, not {dimension}"
            )
        count, base = dimension - 2, 1 / horizon
        signs = np.array(list(product((-1.0, 1.0), repeat=count)))
        size = min((base / episodes / 32) ** 0.5, base / count / 3)
        chance = base + size * np.random.default_rng(mdp_seed).choice((-1, 1), (horizon, count)) @ signs.T
        transitions, payments = np.zeros((horizon, 2, len(signs), 2)), np.zeros((horizon, 2, len(signs)))
        transitions[:, 0], transitions[:, 1, :, 1], payments[:, 1] = np.stack([1 - chance, chance], axis=2), 1, 1
        features = np.zeros((2, len(signs), dimension))
        features[0, :, 0], features[0, :, 1:-1], features[1, :, -1] = 0.5**0.5, signs / (2 * count) ** 0.5, 1
        super().__init__(transitions, payments, features=features)
