"""What VOQL has learned, and when it refits."""

import numpy as np
import torch

from neural_voql.agents.voql.backups import Backup, counted_backup, sampled_backup
from neural_voql.agents.voql.scales import Scales, infer_scales, typical_reward
from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.agents.voql.values import F1, F2, OUTPUTS, Values
from neural_voql.bonuses import Layout
from neural_voql.classes import Shape, bonus_for, make_oracle
from neural_voql.experience import Experience
from neural_voql.experience.store import TALLY_LIMIT
from neural_voql.regression import Training
from neural_voql.spaces import Encoder, Points
from neural_voql.state import Stateful

_SEGMENT = 8
_RESTART_GROWTH = 1.25
_BONUS_SHARE, _BONUS_LAG = 1 / 32, 512
_EARLY_STEPS, _EARLY_ROUNDS = 4000, 4
_BONUS_CHUNK = 8192


class Learner(Stateful):
    """Holds nothing of the open episode."""

    saved = (
        *("experience", "oracle", "bonus", "rng", "finite", "threshold"),
        *("unit", "lowest", "highest", "noise", "restarted_at", "bonus_at", "bonus_pairs"),
    )

    def __init__(self, encoder: Encoder, actions: int, settings: VOQLSettings, rng: np.random.Generator) -> None:
        self.settings, (self.rng, oracle_rng) = settings, rng.spawn(2)
        self.experience = Experience(encoder.size, encoder.dtype, settings.capacity)
        shape = Shape(encoder.size, encoder.dtype, len(OUTPUTS), actions)
        training = Training(settings.learning_rate, settings.weight_decay, settings.batch_size)
        self.oracle = make_oracle(settings.network, settings.trunk, settings.memories, shape, training, oracle_rng)
        self.bonus = bonus_for(self.oracle, settings.bonus)
        self.bonus.start(Layout(encoder.size, actions, weightings=2), int(self.rng.integers(2**63)))
        self.finite = False
        self.threshold = self.unit = self.lowest = self.highest = self.noise = 0.0
        self.restarted_at = self.bonus_at = self.bonus_pairs = 0
        self.latest: tuple[Values, Backup] | None = None

    @property
    def ready(self) -> bool:
        return self.restarted_at > 0

    @property
    def scales(self) -> Scales:
        noise = self.noise if self.finite else None
        return infer_scales(self.unit, self.lowest, self.highest, self.settings.discount, noise)

    def values(self, points: Points) -> Values:
        return Values.of(self.oracle.predict(points), self._bonuses(points), self.scales)

    def learn(self, here: int, action: int, reward: float, after: int, terminated: bool, follows: bool) -> bool:
        """Store a transition, and say whether a refit followed."""
        self.experience.add(here, action, reward, after, terminated, follows)
        self.lowest, self.highest = min(self.lowest, reward), max(self.highest, reward)
        since_warmup = self.experience.added - self.settings.warmup
        if since_warmup < 0 or since_warmup % self.settings.refit_every:
            return False
        first_reward = not self.unit and self.lowest < self.highest
        grown = self.experience.added >= _RESTART_GROWTH * self.restarted_at
        if grown or first_reward or self.finite != self.experience.repeats:
            self._restart()
        if self.finite:
            self._refit_counted()
        else:
            self._refit_sampled()
        return True

    def _restart(self) -> None:
        """Measure the data's units again, and rebuild the bonus in them, with each row's latest weight."""
        self.restarted_at, self.finite = self.experience.added, self.experience.repeats
        self.unit = typical_reward(self.experience.rows["reward"])
        self.experience.restandardise()
        self.bonus_at = self.bonus_pairs = 0
        if not self.finite:
            self.bonus.clear()
            self._add_rows_to_bonus()

    def _refit_sampled(self) -> None:
        settings, experience = self.settings, self.experience
        # While data is scarce, values are limited by how many backups they have had, so it is replayed more.
        for _ in range(min(max(round(_EARLY_STEPS / experience.added), 1), _EARLY_ROUNDS)):
            count = settings.updates * settings.batch_size // _SEGMENT
            batch = experience.segments(self.rng, _SEGMENT, count, settings.refit_every)
            self.oracle.admit(batch.points, finite=False)
            values = self.values(batch.points)
            backup = sampled_backup(batch, values, self.scales, settings)
            self._fit(batch.points, values, backup, settings.updates)
            experience.rows["sigma"][batch.rows.ravel()] = backup.sigma.numpy()
        if self._bonus_is_stale():
            self._add_rows_to_bonus()

    def _refit_counted(self) -> None:
        settings, pairs = self.settings, self.experience.tally.pairs
        most = TALLY_LIMIT if self.oracle.tabulates else settings.updates * settings.batch_size
        batch = self.experience.pairs(self.rng, most, settings.refit_every)
        self.oracle.admit(batch.points, finite=True)
        bonuses = self._bonuses(batch.points)
        for sweep in range(settings.updates):
            values = Values.of(self.oracle.predict(batch.points), bonuses, self.scales)
            backup = counted_backup(batch, values, self.scales, settings)
            self._fit(batch.points, values, backup, updates=1)
            if sweep == 0:
                pairs["sigma"][batch.numbers] = backup.sigma.numpy()
                self.noise = float(backup.deviation.max())
                if self.oracle.tabulates or len(pairs) > self.bonus_pairs or self._bonus_is_stale():
                    self._rebuild_bonus_from_pairs()
                    bonuses = self._bonuses(batch.points)

    def _fit(self, points: Points, values: Values, backup: Backup, updates: int) -> None:
        self.oracle.fit(points, backup.regression, updates)
        best = values.estimates[:, F1 : F2 + 1].amax(2).mean(0).tolist()
        self.threshold = self.settings.switch * max(best[1] - best[0], 0)
        self.latest = values, backup

    def _bonuses(self, points: Points) -> torch.Tensor:
        return self.bonus.width(points) * (self.settings.optimism * self.scales.prior)

    def _bonus_is_stale(self) -> bool:
        steps = self.experience.added
        return steps - self.bonus_at >= min(_BONUS_SHARE * steps, _BONUS_LAG)

    def _add_rows_to_bonus(self) -> None:
        rows, new = self.experience.rows, self.experience.rows_since(self.bonus_at)
        for part in np.array_split(new, len(new) // _BONUS_CHUNK + 1):
            self._add_to_bonus(rows["here"][part], rows["action"][part], rows["sigma"][part], np.ones(1, np.float32))

    def _rebuild_bonus_from_pairs(self) -> None:
        pairs = self.experience.tally.pairs
        self.bonus.clear()
        self._add_to_bonus(pairs["here"], pairs["action"], pairs["sigma"], pairs["visits"])
        self.bonus_pairs = len(pairs)

    def _add_to_bonus(self, slots: np.ndarray, actions: np.ndarray, sigma: np.ndarray, visits: np.ndarray) -> None:
        evidence = self.scales.evidence(torch.from_numpy(sigma)) * torch.from_numpy(visits)[:, None]
        self.bonus.add(self.experience.points(slots), torch.from_numpy(actions), evidence)
        self.bonus_at = self.experience.added
