"""Small MDPs whose observation is the number of the state."""

import numpy as np

from neural_voql.envs.checks import require_whole
from neural_voql.envs.finite import FiniteMDP


class RiverSwim(FiniteMDP):
    """Action 0 drifts downstream, and pays 0.005 at the mouth. Action 1 swims upstream, often in vain, and pays 1 at
    the source. Rewards are divided by the horizon.
    """

    def __init__(self, states: int = 5, horizon: int = 12) -> None:
        require_whole(2, states=states, horizon=horizon)
        transitions, payments = np.zeros((states, 2, states)), np.zeros((states, 2))
        for state in range(states):
            transitions[state, 0, max(state - 1, 0)] = 1
            chances = (0, 0.4, 0.6) if state == 0 else (0.4, 0.6, 0) if state == states - 1 else (0.05, 0.6, 0.35)
            np.add.at(transitions[state, 1], np.clip([state - 1, state, state + 1], 0, states - 1), chances)
        payments[0, 0], payments[-1, 1] = 0.005, 1
        super().__init__(np.stack([transitions] * horizon), np.stack([payments] * horizon))


class UnevenNoiseMDP(FiniteMDP):
    """The last action is a gamble, which leads for good to a state that always pays or to one that never does. The
    others have no noise at all. Which is better differs from place to place.
    """

    def __init__(self, states: int = 8, actions: int = 3, horizon: int = 8, mdp_seed: int = 0) -> None:
        require_whole(3, states=states)
        require_whole(2, actions=actions, horizon=horizon)
        rng, calm = np.random.default_rng(mdp_seed), states - 2
        transitions = np.eye(states)[rng.integers(calm, size=(horizon, states, actions))]
        payments, luck = rng.random((horizon, states, actions)), rng.uniform(0.3, 0.8, (horizon, calm))
        transitions[:, :calm, -1] = np.pad(np.stack([1 - luck, luck], axis=2), ((0, 0), (0, 0), (calm, 0)))
        transitions[:, calm:], payments[:, calm:] = np.eye(states)[calm:, None], [[0], [1]]
        super().__init__(transitions, payments)
