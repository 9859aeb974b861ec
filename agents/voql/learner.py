"""What VOQL has learned, and how it refits."""

import numpy as np
from torch import Tensor

from neural_voql.agents.voql.backups import Backup, counted_backup, sampled_backup, surprise
from neural_voql.agents.voql.calibration import Calibration
from neural_voql.agents.voql.loops import hides_state
from neural_voql.agents.voql.optimism import Optimism
from neural_voql.agents.voql.recipes import recipe
from neural_voql.agents.voql.schedule import next_refit, rounds_in_a_refit
from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.agents.voql.values import F1, F2, OUTPUTS, Values, estimates_of
from neural_voql.bonuses import Layout, make_bonus
from neural_voql.classes import Shape, bonus_for, default_trunk, make_oracle, trunk_factory
from neural_voql.devices import fetched
from neural_voql.experience import Experience
from neural_voql.experience.store import TALLY_LIMIT
from neural_voql.memory.optional import OptionalMemory
from neural_voql.spaces import Points, Senses, Sight, forbidden_at
from neural_voql.state import Stateful

_SEGMENT = 16  # Consecutive transitions in a drawn segment: the furthest that a target looks ahead.
_SWEEPS, _SWEEP_UPDATES = 10, 2  # Exact backups in a finite task's refit, and a network's gradient steps after each.


class Learner(Stateful):
    """Holds nothing of the open episode."""

    saved = ("experience", "calibration", "oracle", "optimism", "rng", "threshold", "avoids_loops", "fitted_at")

    def __init__(self, senses: Senses, settings: VOQLSettings, rng: np.random.Generator) -> None:
        self.settings, (self.rng, oracle_rng) = settings, rng.spawn(2)
        form, self.choices = senses.form, senses.choices
        self.experience = Experience(form, self.choices, settings.capacity, settings.storage)
        network, self.countable = settings.network, senses.countable
        factory = trunk_factory(network, settings.trunk, default_trunk(form))
        shape, self.recipe = Shape(form, len(OUTPUTS), self.choices), recipe(settings, form)
        self.oracle = make_oracle(network, factory, settings.memories, shape, self.recipe.training, oracle_rng)
        self.bonus = bonus_for(self.oracle, make_bonus(settings.bonus))
        self.bonus.start(Layout(form.size, self.choices.columns, weightings=2), int(self.rng.integers(2**63)))
        self.calibration = Calibration(settings, self.recipe)
        self.optimism = Optimism(self.bonus, self.experience, self.calibration)
        self.threshold, self.avoids_loops, self.fitted_at = 0.0, False, 0
        self.latest: tuple[Values, Backup] | None = None

    def estimates_at(self, sights: list[Sight]) -> np.ndarray:
        """`Values.estimates`, for acting. So few numbers are quicker as arrays."""
        points, forbidden = self.experience.seen(sights), forbidden_at(sights)
        outputs, widths = self.oracle.predict(points), self.bonus.width(points)
        return estimates_of(fetched(outputs), fetched(widths) * self.optimism.size, self.calibration.scales, forbidden)

    def due_at(self, spread: bool) -> int:
        """The transitions that the next refit waits for. `spread` ones have a single round, and come more often."""
        rows, calibration = self.experience.added, self.calibration
        pieces = rounds_in_a_refit(rows, calibration.hold) if spread else 1
        return next_refit(self.settings, rows, self.fitted_at, calibration.finite, pieces)

    def refit(self, spread: bool) -> None:
        """One that comes late is booked at the time that it was due, so the work for each step stays the same."""
        calibration, due_at = self.calibration, self.due_at(spread)
        if calibration.is_stale(self.experience):
            self._calibrate()
        rounds = 1 if spread else rounds_in_a_refit(self.experience.added, calibration.hold)
        values, _ = self.latest = self._refit_counted() if calibration.finite else self._refit_sampled(rounds)
        f1, f2 = values.peaks[:, F1 : F2 + 1].mean(0).tolist()
        self.threshold, self.fitted_at = self.settings.switch * max(f2 - f1, 0), due_at

    def update(self) -> tuple[np.ndarray, Values, Backup]:
        """One round of Algorithm 1, on the rows that it returns. With a plain network it never waits for the device."""
        settings, calibration = self.settings, self.calibration
        count = max(settings.updates * settings.batch_size // _SEGMENT, 2)
        batch = self.experience.segments(self.rng, _SEGMENT, count, self._newest())
        self.oracle.admit(batch.points, finite=False)
        values = self._values(batch.points, batch.forbidden, self.optimism(batch.points))
        backup = sampled_backup(batch, values, calibration.scales, calibration.hold, self.recipe, settings.weighted)
        self.oracle.fit(batch.points, backup.regression, settings.updates)
        return batch.rows.ravel(), values, backup

    def _calibrate(self) -> None:
        experience, calibration = self.experience, self.calibration
        if calibration.finite and not self.countable and calibration.outgrown(experience, self.oracle.tabulates):
            experience.tally.open = False
        calibration.measure(experience)
        if isinstance(self.oracle, OptionalMemory):
            self.oracle.tabulates = calibration.finite and (self.countable or calibration.rarely_pays(experience))
        self.avoids_loops = calibration.finite and self.oracle.tabulates and hides_state(experience)
        self.optimism.restart()

    def _refit_sampled(self, count: int) -> tuple[Values, Backup]:
        rounds = [self.update() for _ in range(count)]
        self.oracle.network.require_finite()
        for rows, _, backup in rounds:
            self.experience.rows["sigma"][rows] = fetched(backup.sigma)
        self.optimism.add_rows()
        return rounds[-1][1:]

    def _refit_counted(self) -> tuple[Values, Backup]:
        settings, calibration = self.settings, self.calibration
        most = TALLY_LIMIT if self.oracle.tabulates else settings.updates * settings.batch_size
        batch = self.experience.pairs(self.rng, most, self._newest())
        self.oracle.admit(batch.points, finite=True)
        bonuses, surprises = self.optimism(batch.points), surprise(batch)
        for sweep in range(_SWEEPS):
            values = self._values(batch.points, batch.forbidden, bonuses)
            backup = counted_backup(batch, surprises, values, calibration.scales, settings.weighted, self.avoids_loops)
            self.oracle.fit(batch.points, backup.regression, _SWEEP_UPDATES)
            if sweep == 0:
                self.oracle.network.require_finite()
                self.experience.tally.pairs["sigma"][batch.numbers] = fetched(backup.sigma)
                calibration.noise = float(backup.noise)
                if self.optimism.add_pairs(always=self.oracle.tabulates):
                    bonuses = self.optimism(batch.points)
        self.oracle.network.require_finite()
        return values, backup

    def _values(self, points: Points, forbidden: np.ndarray | None, bonuses: Tensor) -> Values:
        return Values.of(self.oracle.predict(points), bonuses, self.calibration.scales, self.choices, forbidden)

    def _newest(self) -> int:
        return self.experience.added - self.fitted_at if self.fitted_at else self.settings.refit_every
