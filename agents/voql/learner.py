"""What VOQL has learned, and when it refits."""

import numpy as np
import torch

from neural_voql.agents.voql.backups import Backup, counted_backup, sampled_backup
from neural_voql.agents.voql.calibration import Calibration
from neural_voql.agents.voql.equations import radius_growth
from neural_voql.agents.voql.loops import hides_state
from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.agents.voql.values import F1, F2, OUTPUTS, Values
from neural_voql.bonuses import Layout, make_bonus
from neural_voql.classes import Shape, bonus_for, default_trunk, make_oracle, trunk_factory
from neural_voql.experience import Experience
from neural_voql.experience.store import TALLY_LIMIT
from neural_voql.memory.optional import OptionalMemory
from neural_voql.regression import Training
from neural_voql.spaces import Points, Senses, Sight, forbidden_at
from neural_voql.state import Stateful

_SEGMENT = 16  # Consecutive transitions in a drawn segment: the furthest that a target looks ahead.
_EARLY_STEPS, _EARLY_ROUNDS = 4000, 4  # After t transitions a refit has 4000 / t rounds, from 4 down to 1.
_SWEEP_UPDATES = 3  # Gradient steps after each exact backup of a finite task.
_BONUS_SHARE, _BONUS_LAG = 1 / 32, 512  # The bonus is solved again after this share of new data, or this many rows.
_BONUS_CHUNK = 2**23  # Input values that are added at once.


class Learner(Stateful):
    """Holds nothing of the open episode."""

    saved = (
        "experience",
        "calibration",
        "oracle",
        "bonus",
        "rng",
        "threshold",
        "bonus_at",
        "bonus_pairs",
        "avoids_loops",
    )

    def __init__(self, senses: Senses, settings: VOQLSettings, rng: np.random.Generator) -> None:
        self.settings, (self.rng, oracle_rng) = settings, rng.spawn(2)
        form, self.choices = senses.form, senses.choices
        self.experience = Experience(form, self.choices, settings.capacity, settings.storage)
        network, self.countable = settings.network, senses.countable
        factory = trunk_factory(network, settings.trunk, default_trunk(form))
        shape = Shape(form, len(OUTPUTS), self.choices)
        training = Training(settings.learning_rate, settings.weight_decay, settings.batch_size)
        self.oracle = make_oracle(network, factory, settings.memories, shape, training, oracle_rng)
        self.bonus = bonus_for(self.oracle, make_bonus(settings.bonus))
        self.bonus.start(Layout(form.size, self.choices.columns, weightings=2), int(self.rng.integers(2**63)))
        self.calibration, self.threshold = Calibration(settings), 0.0
        self.bonus_at = self.bonus_pairs = 0
        self.avoids_loops = False
        self.latest: tuple[Values, Backup] | None = None

    def values(self, points: Points, forbidden: torch.Tensor | None, bonuses: torch.Tensor | None = None) -> Values:
        bonuses = self._bonuses(points) if bonuses is None else bonuses
        return Values.of(self.oracle.predict(points), bonuses, self.calibration.scales, self.choices, forbidden)

    def values_at(self, sights: list[Sight]) -> Values:
        return self.values(self.experience.seen(sights), forbidden_at(sights))

    def learn(self, here: int, action: list[float], reward: float, after: int, terminated: bool, gap: int) -> bool:
        """Store a transition, and say whether a refit followed."""
        experience, calibration = self.experience, self.calibration
        experience.add(here, action, reward, after, terminated, gap)
        calibration.note(reward)
        since_warmup = experience.added - self.settings.warmup
        if since_warmup < 0 or since_warmup % self.settings.refit_every:
            return False
        if calibration.is_stale(experience):
            # The units change, so the bonus is rebuilt in the new ones, with each row's latest weight.
            calibration.measure(experience)
            self.bonus_at = self.bonus_pairs = 0
            if isinstance(self.oracle, OptionalMemory):
                self.oracle.tabulates = calibration.finite and (self.countable or calibration.rarely_pays(experience))
            self.avoids_loops = calibration.finite and self.oracle.tabulates and hides_state(experience)
            if not calibration.finite:
                self.bonus.clear()
                self._add_rows_to_bonus()
        if calibration.finite:
            self._refit_counted()
        else:
            self._refit_sampled()
        return True

    def _refit_sampled(self) -> None:
        settings, experience = self.settings, self.experience
        # While data is scarce, values are limited by how many backups they have had, so it is replayed more.
        early = min(round(_EARLY_STEPS / experience.added), _EARLY_ROUNDS)
        hold = self.calibration.hold
        for _ in range(max(early, hold // 2, 1)):
            count = max(settings.updates * settings.batch_size // _SEGMENT, 2)
            batch = experience.segments(self.rng, _SEGMENT, count, settings.refit_every)
            self.oracle.admit(batch.points, finite=False)
            values = self.values(batch.points, batch.forbidden)
            backup = sampled_backup(batch, values, self.calibration.scales, settings.trace**hold, settings.weighted)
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
            values = self.values(batch.points, batch.forbidden, bonuses)
            backup = counted_backup(batch, values, self.calibration.scales, settings.weighted, self.avoids_loops)
            self._fit(batch.points, values, backup, _SWEEP_UPDATES)
            if sweep == 0:
                pairs["sigma"][batch.numbers] = backup.sigma.numpy()
                self.calibration.noise = backup.noise
                if self.oracle.tabulates or len(pairs) > self.bonus_pairs or self._bonus_is_stale():
                    self._rebuild_bonus_from_pairs()
                    bonuses = self._bonuses(batch.points)

    def _fit(self, points: Points, values: Values, backup: Backup, updates: int) -> None:
        self.oracle.fit(points, backup.regression, updates)
        f1, f2 = values.peaks[:, F1 : F2 + 1].mean(0).tolist()
        self.threshold = self.settings.switch * max(f2 - f1, 0)
        self.latest = values, backup

    def _bonuses(self, points: Points) -> torch.Tensor:
        experience, size = self.experience, self.settings.optimism * self.calibration.scales.prior
        if self.calibration.finite:
            size *= radius_growth(experience.added / len(experience.tally.pairs))
        return self.bonus.width(points) * size

    def _bonus_is_stale(self) -> bool:
        steps = self.experience.added
        return steps - self.bonus_at >= min(_BONUS_SHARE * steps, _BONUS_LAG)

    def _add_rows_to_bonus(self) -> None:
        rows, new = self.experience.rows, self.experience.rows_since(self.bonus_at)
        for part in np.array_split(new, len(new) * max(self.experience.form.size, 2**10) // _BONUS_CHUNK + 1):
            self._add_to_bonus(rows["here"][part], rows["action"][part], rows["sigma"][part], np.ones(1, np.float32))

    def _rebuild_bonus_from_pairs(self) -> None:
        pairs = self.experience.tally.pairs
        self.bonus.clear()
        self._add_to_bonus(pairs["here"], pairs["action"], pairs["sigma"], pairs["visits"])
        self.bonus_pairs = len(pairs)

    def _add_to_bonus(self, slots: np.ndarray, actions: np.ndarray, sigma: np.ndarray, visits: np.ndarray) -> None:
        evidence = self.calibration.scales.evidence(torch.from_numpy(sigma)) * torch.from_numpy(visits)[:, None]
        points = self.experience.points(slots)
        for columns in torch.from_numpy(actions).unbind(1):
            self.bonus.add(points, columns, evidence)
        self.bonus_at = self.experience.added
