"""The constants of VOQL's equations, from the settings and from what has been measured of the task."""

from typing import Any

from neural_voql.agents.voql.horizon import Horizon
from neural_voql.agents.voql.overfitting import Overfitting
from neural_voql.agents.voql.recipes import Recipe
from neural_voql.agents.voql.rewards import RewardScale
from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.agents.voql.values import Heads
from neural_voql.replay import ReplayBuffer
from neural_voql.state import Stateful

_REWARD_FLOOR, _FLAT_IMPORTANCE = 0.6, 0.3
_RELIEF = 2.0  # Values count as flat while their spread is below this many units.
_RELIEF_OF_REWARDS = 0.3  # Or while that of each state's best reward is.
_RISK, _DOUBTED_ROWS = 0.1, 10_000
_SLACK = 0.5


class Calibration(Stateful):
    """Each varies smoothly with the data, and a setting that is not `auto` stands in for it."""

    saved = ("rewards", "horizon", "overfitting")

    def __init__(self, settings: VOQLSettings, recipe: Recipe) -> None:
        self.settings, self.recipe, self.overfitting = settings, recipe, Overfitting()
        self.rewards, self.horizon = RewardScale(self._given("reward_scale")), Horizon(self._given("discount"))

    @property
    def trace(self) -> float:
        """λ. Where one step changes the value much, one-step targets converge at once, and have the least noise."""
        return self._given("trace", self.recipe.trace * self.horizon.values)

    @property
    def weight_decay(self) -> float:
        more = self.overfitting.weight_decay(self.horizon.values, self.recipe.memorised)
        return self._given("weight_decay", self.recipe.training.weight_decay + more)

    @property
    def alpha(self) -> float:
        """α: the least σ̄."""
        return self.recipe.floor * self._step_size

    @property
    def reward_alpha(self) -> float:
        """α for a reward alone. A whole target also holds the next value's errors, which should not pass for noise."""
        return _REWARD_FLOOR * self.alpha

    @property
    def flatness(self) -> float:
        """1 while all states are worth the same, so that nothing has been found that is worth going to, and then 0.

        The costs of exploring spread the values too. So that counts only as far as states differ in their best reward.
        """
        unit = self.rewards.unit
        of_rewards = (self.rewards.relief / (_RELIEF_OF_REWARDS * unit) ** 2) ** 2
        return 1 / (1 + min(self.horizon.variance / (_RELIEF * unit) ** 2, of_rewards))

    @property
    def pessimism(self) -> float:
        """A hopeful error is soon put right by the steps that it leads to, unless a termination cuts those off.

        So the `margin` counts as far as terminations are costly, and it fades as a standard error does.
        """
        fading = min(_DOUBTED_ROWS / max(self.rewards.rows, 1), 1) ** 0.5
        return self.settings.pessimism * self.settings.weighted * min(self.rewards.risk / _RISK, 1) * fading

    @property
    def importance(self) -> Heads[float]:
        """How hard each head pulls on the shared features. Where values are flat, f₁ decides the actions."""
        usual = self.recipe.importance
        return usual._replace(optimistic=usual.optimistic + _FLAT_IMPORTANCE * self.flatness)

    @property
    def bonus_size(self) -> float:
        """b₁ where there is no data.

        A network generalises much further than any width shows, so a few rewards are enough. But while values are
        flat, there may be a `prize` elsewhere that is worth its costs. It does not shrink as those are avoided.
        """
        prize = self.settings.prize * self.rewards.largest_unit * self.flatness
        return self.settings.optimism * (self.recipe.prior * self._step_size + prize)

    def terminal_value(self, horizon: float) -> float:
        """What 0 is, among the values of centred rewards."""
        return -self.rewards.centre * horizon

    def limits(self, bonus: float, horizon: float) -> tuple[float, float]:
        """The least and the greatest value that the rewards seen allow, with this `bonus` at every step."""
        lowest, highest = self.rewards.span
        return (min(lowest, 0) - bonus) * horizon, (max(highest, 0) + bonus) * horizon

    def measure(self, replay: ReplayBuffer) -> None:
        rows = replay.rows
        replay.restandardise(_SLACK if self.rewards.rows else 0)
        self.horizon.measure(replay)
        self.rewards.measure(rows["reward"], ~rows["continues"], self.horizon.longest, replay.added)

    def inferred(self) -> dict[str, float]:
        """The present number behind each setting that can be `auto`."""
        return {
            "discount": self.horizon.discount,
            "trace": self.trace,
            "reward_scale": self.rewards.unit,
            "learning_rate": self.recipe.training.learning_rate,
            "weight_decay": self.weight_decay,
        }

    @property
    def _step_size(self) -> float:
        return max(self.rewards.unit, self.recipe.event_share * self.rewards.event)

    def _given(self, name: str, otherwise: float | None = None) -> Any:
        value = getattr(self.settings, name)
        return otherwise if value == "auto" else value
