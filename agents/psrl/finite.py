"""Posterior sampling where states repeat: a Dirichlet posterior over the states discovered so far, solved exactly."""

import numpy as np
import torch

from neural_voql.agents.base import Decide
from neural_voql.agents.psrl.equations import concentration, typical_reward
from neural_voql.agents.psrl.policy import add_table
from neural_voql.agents.voql.module.policy import PolicyModule
from neural_voql.planning import FiniteModel, value_iteration
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import ActionSpec, EncodedObservation
from neural_voql.state import Stateful

_HORIZONS = 2.0  # An unseen prize is worth at least this many horizons of typical rewards, and so any path to it.


class FiniteWorld(Stateful):
    """A pair leads to one of its past outcomes, or to one not yet seen. An untried pair may hide a prize.

    A state is the slot of an observation. Without `explores`, a draw is the mean model.
    """

    saved = ("q", "visits", "rng")

    def __init__(
        self,
        action_spec: ActionSpec,
        replay: ReplayBuffer,
        prize: float,
        discount: float,
        explores: bool,
        rng: np.random.Generator,
    ) -> None:
        self.action_spec, self.replay, self.rng = action_spec, replay, rng
        self.prize, self.discount, self.explores = prize, discount, explores
        self.q, self.visits = np.zeros((0, action_spec.columns)), np.zeros((0, action_spec.columns))
        self.curves: dict[str, float] = {}

    def refit(self, newest: int) -> None:
        """The counts are the posterior, and they are always up to date."""

    def draw(self, encoded: EncodedObservation) -> None:
        counts = _Counts(self.replay, self.action_spec.columns)
        self.q, self.visits = value_iteration(self._drawn(counts), self.discount), counts.table(counts.visits)
        self.curves = counts.curves()

    def choose(self, observations: list[EncodedObservation], slots: list[int]) -> list[list[float]]:
        values = (self.q[slot] if slot < len(self.q) else np.zeros(self.action_spec.columns) for slot in slots)
        return [
            self.action_spec.best(row, self.rng, encoded.forbidden)
            for row, encoded in zip(values, observations, strict=True)
        ]

    def value(self, encoded: EncodedObservation, slot: int) -> float:
        return float(self.q[slot].max() if slot < len(self.q) else self.q.max())

    def widths(self, rows: np.ndarray) -> np.ndarray:
        return self.replay.counts.widths(self.replay.rows["here"][rows], self.replay.rows["action"][rows])

    def is_outdated(self, slot: int, action: list[float]) -> bool:
        """Whether a pair's visits have more than doubled since the draw (Ouyang et al., 2017)."""
        then = float(self.visits[slot, int(action[0])]) if slot < len(self.visits) else 0
        return self.replay.counts.visits(slot, action) > 2 * then

    def mean_policy(self) -> Decide:
        action_spec, find = self.action_spec, self.replay.observations.finder()
        q, usual = self._solved_mean()

        def decide(encoded: EncodedObservation, notes: object) -> list[float]:
            slot = find(encoded)
            return action_spec.best(usual if slot is None else q[slot], forbidden=encoded.forbidden)

        return decide

    def fill(self, module: PolicyModule) -> None:
        """Make a blank `module` do what the `mean_policy` does."""
        q, usual = self._solved_mean()
        add_table(module, self.replay, q.argmax(1), usual)

    def _solved_mean(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean model's values (states, actions), and at how many states each action is the best."""
        counts = _Counts(self.replay, self.action_spec.columns)
        # An untried action is the last resort.
        worst = min(counts.means.min(initial=0), 0) / (1 - self.discount) - counts.unit
        q = value_iteration(counts.model(counts.shares, counts.means, np.full(counts.shape, worst)), self.discount)
        return q, np.bincount(q.argmax(1), minlength=self.action_spec.columns)

    def _drawn(self, counts: _Counts) -> FiniteModel:
        rng, pairs = self.rng, len(counts.visits)
        if not self.explores:
            return counts.model(counts.shares, counts.means, np.zeros(counts.shape))
        size = max(
            self.prize * counts.means.max(initial=0), max(self.prize, _HORIZONS / (1 - self.discount)) * counts.unit
        )
        prizes = size * (1 + np.abs(rng.standard_normal(counts.shape)))
        seen, unseen = rng.standard_gamma(counts.counts), rng.standard_gamma(counts.concentration, pairs)
        totals = np.bincount(counts.pair, seen, pairs) + unseen
        rewards = counts.means + np.sqrt(counts.reward_variances / counts.counts) * rng.standard_normal(len(seen))
        model = counts.model(seen / totals[counts.pair], rewards, prizes)
        # An unseen outcome is a new state, with its prize, less and less often. Otherwise it is any known state.
        unseen, novel = unseen / totals, 1 / (1 + counts.visits)
        model.rewards.ravel()[counts.places] += unseen * novel * prizes.ravel()[counts.places]
        jumps = counts.places, rng.integers(counts.shape[0], size=pairs), unseen * (1 - novel)
        joined = map(np.concatenate, zip((model.pair, model.after, model.chance), jumps, strict=True))
        return FiniteModel(model.rewards, *joined)


class _Counts:
    """The transition counts, as arrays with an entry for each tried pair or for each of their outcomes."""

    def __init__(self, replay: ReplayBuffer, actions: int) -> None:
        pairs, outcomes = replay.counts.pairs, replay.counts.outcomes
        self.shape = (max(len(replay.observations), 1), actions)
        self.places, self.visits = pairs["here"] * actions + pairs["action"][:, 0], pairs["visits"].astype(float)
        self.pair, self.after, self.continues = outcomes["pair"], outcomes["after"], outcomes["continues"]
        self.counts, self.means = outcomes["count"].astype(float), outcomes["mean"]
        self.shares = self.counts / self.visits[self.pair]
        # Each outcome's own variance, with the variance pooled over all of them as one more sample of it.
        pooled = outcomes["squares"].sum() / max(self.counts.sum() - len(self.counts), 1)
        self.reward_variances = (outcomes["squares"] + pooled) / self.counts
        self.concentration = concentration(self.visits, len(self.counts))
        self.unit = typical_reward(torch.from_numpy(self.means), quantile=0.5)
        self.forbidden = replay.observations.forbidden(np.arange(len(replay.observations)))

    def table(self, by_pair: np.ndarray, elsewhere: np.ndarray | None = None) -> np.ndarray:
        table = np.zeros(self.shape) if elsewhere is None else elsewhere.copy()
        table.ravel()[self.places] = by_pair
        return table

    def model(self, chances: np.ndarray, rewards: np.ndarray, untried: np.ndarray) -> FiniteModel:
        """From each outcome's chance and reward, and the value of each pair that has none."""
        table = self.table(np.bincount(self.pair, chances * rewards, len(self.visits)), untried)
        if self.forbidden is not None:
            table[self.forbidden] = -np.inf
        return FiniteModel(table, self.places[self.pair], self.after, chances * self.continues)

    def curves(self) -> dict[str, float]:
        """The errors are those of leaving one visit out, which is what the model can expect of the next."""
        steps = self.counts.sum()
        return {
            "model/state_error": float((self.counts == 1).sum() / steps),
            "model/reward_error": float(np.sqrt(self.counts @ self.reward_variances / steps)),
            "posterior/width": float(self.visits @ (1 + self.visits) ** -0.5 / steps),
        }
