"""Feeds the bonus with weighted experience, and scales its widths to the rewards."""

import numpy as np
from torch import Tensor

from neural_voql.agents.voql.calibration import Calibration
from neural_voql.agents.voql.equations import radius_growth
from neural_voql.bonuses import Bonus
from neural_voql.devices import sent
from neural_voql.experience import Experience
from neural_voql.spaces import Points
from neural_voql.state import Stateful

_SHARE, _LAG = 1 / 32, 512  # The bonus is solved again after this share of new data, or this many rows.
_CHUNK = 2**22  # Input values that are added at once.


class Optimism(Stateful):
    """The bonus has seen the first `rows` transitions or, in a finite task, the first `pairs` pairs."""

    saved = ("bonus", "rows", "pairs")

    def __init__(self, bonus: Bonus, experience: Experience, calibration: Calibration) -> None:
        self.bonus, self.experience, self.calibration = bonus, experience, calibration
        self.rows = self.pairs = 0

    def __call__(self, points: Points) -> Tensor:
        """b₁ and b₂."""
        return self.bonus.width(points) * self.size

    @property
    def size(self) -> float:
        experience, calibration = self.experience, self.calibration
        size = calibration.settings.optimism * calibration.scales.prior
        return size * radius_growth(experience.added / len(experience.tally.pairs)) if calibration.finite else size

    def restart(self) -> None:
        """The units have changed, so the bonus is rebuilt in the new ones, with each row's latest weight."""
        self.rows = self.pairs = 0
        if not self.calibration.finite:
            self.bonus.clear()
            self.add_rows()

    def add_rows(self) -> None:
        """Add the new transitions, if there are enough of them."""
        if self._is_stale():
            rows, new = self.experience.rows, self.experience.rows_since(self.rows)
            for part in np.array_split(new, len(new) * max(self.experience.form.size, 2**10) // _CHUNK + 1):
                self._add(rows["here"][part], rows["action"][part], rows["sigma"][part], np.ones(1, np.float32))

    def add_pairs(self, always: bool) -> bool:
        """Start again from the tally, if it has a new pair or enough new visits, and say whether it did."""
        pairs = self.experience.tally.pairs
        due = always or len(pairs) > self.pairs or self._is_stale()
        if due:
            self.bonus.clear()
            self._add(pairs["here"], pairs["action"], pairs["sigma"], pairs["visits"])
            self.pairs = len(pairs)
        return due

    def _is_stale(self) -> bool:
        steps = self.experience.added
        return steps - self.rows >= min(_SHARE * steps, _LAG)

    def _add(self, slots: np.ndarray, actions: np.ndarray, sigma: np.ndarray, visits: np.ndarray) -> None:
        evidence = self.calibration.scales.evidence(sent(sigma)) * sent(visits)[:, None]
        points = self.experience.points(slots)
        for columns in sent(actions).unbind(1):
            self.bonus.add(points, columns, evidence)
        self.rows = self.experience.added
