"""What VOQL infers about a task from its data, in place of settings."""

import numpy as np

from neural_voql.agents.voql.recipes import Recipe
from neural_voql.agents.voql.scales import Scales, continuous_scales, finite_scales
from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.experience import Experience
from neural_voql.state import Stateful

_GROWTH = 1.25  # Units are measured again whenever the data has grown by this factor.
_SPARSE_ZEROS = 0.2  # The share of the warm-up's rewards that are zero, at least, in a sparse task.
_RARE_ZEROS = 0.95
_PRIZE = 15.0  # An unseen reward is taken to be this many times the mean cost of a random action.
_STRIDE, _LONGEST_HOLD = 0.4, 6  # A held action should move the standardised observation this far.
_SLOW, _MOST_STEPS = 0.25, 2 / 3  # In a slow task, no standardised value moves this far in that share of the steps.
_JUMP, _RARELY = 0.5, 0.9  # Nor may one jump this far, in that share, in any task that holds its actions.
_FEW_REPEATS = 0.95
_MANY_PAIRS, _MANY_PRIZES, _LARGE_PICTURE, _NETWORK_PAIRS = 1024, 32, 4096, 4096


def typical_size(rewards: np.ndarray) -> float:
    """The median size of the rewards that are not zero, or 0 if all are."""
    sizes = np.abs(rewards[rewards != 0])
    return float(np.median(sizes)) if len(sizes) else 0.0


def natural_hold(experience: Experience, sparse: bool) -> int:
    """The steps that an observation needs to move noticeably; 1 if observations repeat or jump, as on a grid.

    Where one step changes little, actions barely differ in value, and half of the decisions teach as much as all.
    Unless the task is `sparse`, fine control may matter: no more than two steps are joined, and only if no value of
    the observation is quick, since that one could be a cue to act on.
    """
    if len(experience.sights) < _FEW_REPEATS * len(experience.rows):
        return 1
    change = experience.points(experience.rows["after"]).x - experience.points(experience.rows["here"]).x
    quickest = change.abs().amax(1)
    if quickest.quantile(_RARELY) > _JUMP:
        return 1
    if not sparse:
        return 2 if quickest.quantile(_MOST_STEPS) < _SLOW else 1
    stride = float(change.square().mean(1).sqrt().median())
    return max(round(_STRIDE / max(stride, _STRIDE / _LONGEST_HOLD)), 1)


class Calibration(Stateful):
    """A task is `finite` while its transitions repeat exactly, and `sparse` if the warm-up earned nothing but could
    rest for free. A sparse task must hide a prize that is worth its costs, and no single step shows the way there.
    """

    saved = ("measured_at", "signs", "finite", "sparse", "prize", "hold", "unit", "lowest", "highest", "noise")

    def __init__(self, settings: VOQLSettings, recipe: Recipe) -> None:
        self.settings, self.recipe, self.hold = settings, recipe, settings.hold or 1
        self.measured_at, self.signs = 0, [False, False]
        self.finite = self.sparse = False
        self.prize = self.unit = self.lowest = self.highest = self.noise = 0.0

    @property
    def scales(self) -> Scales:
        # A sparse task's held actions get up to twice the horizon: the prize that they are after is far away.
        steps = (1 + self.hold) / 2 if self.sparse else self.hold
        facts = self.unit or 1.0, self.lowest, self.highest, self.settings.discount**steps
        if self.finite:
            return finite_scales(*facts, self.noise)
        return continuous_scales(*facts, large=self.sparse or self.recipe.large_bonus)

    def note(self, reward: float) -> None:
        self.lowest, self.highest = min(self.lowest, reward), max(self.highest, reward)

    def is_stale(self, experience: Experience) -> bool:
        grown = experience.added >= _GROWTH * self.measured_at
        return grown or self.finite != experience.repeats or self.signs != self._signs()

    def measure(self, experience: Experience) -> None:
        experience.restandardise()
        rewards = experience.rows["reward"]
        if not self.measured_at:
            self.sparse = self.highest == 0 and bool(np.mean(rewards == 0) >= _SPARSE_ZEROS)
            hold = self.settings.hold or natural_hold(experience, self.sparse)
            self.prize = -_PRIZE * float(rewards.mean()) * hold / self.hold if self.sparse else 0.0
            self.hold = hold
        self.measured_at, self.signs, self.finite = experience.added, self._signs(), experience.repeats
        if self.sparse and not self.finite:
            self.unit = max(self.prize, typical_size(rewards[rewards > 0])) or typical_size(rewards)
        else:
            self.unit = typical_size(rewards)

    def rarely_pays(self, experience: Experience) -> bool:
        """Then actions differ in value by one step's discount, which a network's errors would drown."""
        return self.sparse or bool(np.mean(experience.rows["reward"] == 0) >= _RARE_ZEROS)

    def outgrown(self, experience: Experience, tabulates: bool) -> bool:
        """Whether a task repeats itself only near its start, as games do, so that trying each pair would never end.

        That shows in rewards at many different places, which can guide a network; in many large pictures, which
        would be slow to search; or in more pairs than a network can tell apart.
        """
        pairs, form = len(experience.tally.pairs), experience.form
        prizes = np.count_nonzero(experience.tally.outcomes["mean"] > 0)
        sprawls = prizes > _MANY_PRIZES or (bool(form.byte_runs) and form.size > _LARGE_PICTURE)
        return bool(pairs > _MANY_PAIRS and sprawls) or (pairs > _NETWORK_PAIRS and not tabulates)

    def _signs(self) -> list[bool]:
        return [self.lowest < 0, self.highest > 0]
