"""VOQL on given data: it leans on the pessimistic estimate and keeps near the data, until its own steps take over."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from neural_voql.agents.voql.behaviour import Behaviour, Support
from neural_voql.agents.voql.qfunction import QFunction
from neural_voql.agents.voql.values import F1, F_MINUS_2, MEAN
from neural_voql.devices import to_device, to_numpy
from neural_voql.maximisers import Maximiser, Objective, Proposer
from neural_voql.replay import ReplayBuffer, Segments
from neural_voql.settings import FloatOrAuto
from neural_voql.spaces import Points
from neural_voql.state import Stateful

_OWN_STEP = 4.0


def caution_of(replay: ReplayBuffer, setting: FloatOrAuto) -> float:
    """1 with only given steps. It falls smoothly to 0, where the agent's own are a quarter as many."""
    if not (given := replay.given.weight):
        return 0.0
    own = _OWN_STEP * replay.own
    return (max(given - own, 0) / (given + own)) ** 2 if setting == "auto" else setting


def cautious_fit(mean: Tensor, gap: Tensor, scale: float) -> Tensor:
    """From the heads of the mean and of f₋₂. With the bonus's size as the `scale`, it is the fit of f₋₂."""
    return mean + scale * gap.clamp(max=0)


def leaning(estimates: np.ndarray, caution: float) -> np.ndarray:
    """The estimates (n, 4, columns), with f₁ and f₂ moved this share of the way to f₋₂."""
    leant, low = estimates.copy(), estimates[:, F_MINUS_2:]
    leant[:, F1:F_MINUS_2] = low + (1 - caution) * (estimates[:, F1:F_MINUS_2] - np.where(low > -np.inf, low, 0)).clip(
        0
    )
    return leant


class WithinSupport(Stateful):
    """A maximiser that confines the `inner` one to the support of a behaviour model, as far as the `setting` asks."""

    saved: ClassVar[tuple[str, ...]] = ("inner", "behaviour")

    def __init__(self, inner: Maximiser, behaviour: Behaviour, replay: ReplayBuffer, setting: FloatOrAuto) -> None:
        self.inner, self.behaviour, self.replay, self.setting = inner, behaviour, replay, setting

    @property
    def caution(self) -> float:
        return caution_of(self.replay, self.setting)

    def support(self, frozen: bool = False) -> Support:
        network, share = self.behaviour.network, self.behaviour.least_share(len(self.replay.rows))
        predict = network.snapshot() if frozen else network.predict
        return Support(predict, self.behaviour.action_spec, self.caution, share)

    def propose(self, states: Points) -> Tensor:
        return self._placed(states, self.inner.propose(states))

    def explore(self, states: Points) -> Tensor:
        return self._placed(states, self.inner.explore(states))

    def improve(self, states: Points, forbidden: np.ndarray | None, objective: Objective) -> None:
        support, dimensions = self.support(), self.behaviour.action_spec.continuous_dims

        def confined(inputs: Points) -> Tensor:
            x, proposals = inputs.x[:, :-dimensions].detach(), inputs.x[:, None, -dimensions:]
            return objective(Points.standard(torch.cat([x, support.placed(x, proposals)[:, 0]], dim=1)))

        self.inner.improve(states, forbidden, confined if support.caution else objective)

    def snapshot(self) -> Proposer:
        support, propose = self.support(frozen=True), self.inner.snapshot()
        return (lambda states: support.placed(states.x, propose(states))) if support.caution else propose

    def _placed(self, states: Points, proposals: Tensor) -> Tensor:
        return self.support().placed(states.x, proposals) if self.caution else proposals


class NearData(WithinSupport):
    """VOQL's, in acting and in targets. It also leans on the pessimistic estimate."""

    saved = (*WithinSupport.saved, "rng")

    def __init__(
        self, inner: Maximiser, behaviour: Behaviour, q: QFunction, replay: ReplayBuffer, rng: np.random.Generator
    ) -> None:
        super().__init__(inner, behaviour, replay, q.calibration.settings.caution)
        self.q, self.settings, self.rng = q, q.calibration.settings, rng

    @property
    def pessimism(self) -> float:
        """The `scale` of the `cautious_fit`."""
        return self.caution * self.q.calibration.bonus_size

    def narrowed(self, batch: Segments) -> Segments:
        """Learn a batch's behaviour, and forbid in it the discrete choices that are unlike that.

        A multi-step target values the actions that followed. In given rows it looks past one only with the chance
        `caution`, since the policy moves away from them as that falls.
        """
        followed = self.rng.random(batch.rows.shape) < self.caution
        batch = replace(batch, follows=batch.follows & to_device(followed | ~self.replay.is_given(batch.rows)))
        if not self.caution:
            return batch
        x, actions = batch.points.x[batch.here.flatten()], batch.actions.flatten(0, 1)
        self.behaviour.fit(x, actions, self.settings.updates, len(self.replay.rows))
        return replace(batch, forbidden=unsupported(self.support(), batch.points, batch.forbidden))

    def improve(self, states: Points, forbidden: np.ndarray | None, objective: Objective) -> None:
        def cautious(inputs: Points) -> Tensor:
            outputs = self.q.oracle.predict(inputs)
            low = cautious_fit(outputs[:, MEAN], outputs[:, F_MINUS_2], self.q.calibration.bonus_size)
            return objective(inputs).lerp(low[:, None], self.caution)

        super().improve(states, forbidden, cautious if self.caution else objective)


def unsupported(support: Support, states: Points, forbidden: np.ndarray | None) -> np.ndarray | None:
    """`Support.forbidden`, for masks as arrays."""
    found = support.forbidden(states.x, None if forbidden is None else to_device(forbidden))
    return None if found is None else to_numpy(found)
