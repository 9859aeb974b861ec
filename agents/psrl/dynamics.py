"""One model out of the posterior, in the form that a solver takes."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from neural_voql.agents.psrl import equations as eq
from neural_voql.regression.noise import noise_variance
from neural_voql.state import Stateful

REWARD = -2
"""The *targets* are the change in each value of the state, the reward of a step that goes on, and that of one that
terminates. The oracle has an output for each, then one for the noise of each, and last the termination score."""


@dataclass
class Facts(Stateful):
    """What a refit finds besides the oracle's weights. The first four have a value for each target."""

    alpha: Tensor
    """The least noise that is told from none."""
    correction: Tensor
    prior: Tensor
    """With one more, for the termination score."""
    trend: Tensor
    """The exact linear part of each target, with its constant as the last row."""
    state_range: Tensor
    reward_range: Tensor
    oversampling: float = 1.0
    unit: float = 1.0
    """A typical reward."""
    stake: float = 1.0
    """About what one step can lose."""
    noise: float = 0.0

    @staticmethod
    def blank(size: int, inputs: int) -> Facts:
        alpha, correction, prior = torch.ones(size + 2), torch.zeros(size + 2), torch.ones(size + 3)
        return Facts(
            alpha, correction, prior, torch.zeros(inputs + 1, size + 2), torch.zeros(2, size), torch.zeros(2, 2)
        )

    def variances(self, levels: Tensor, targets: slice = slice(None)) -> Tensor:
        alpha = self.alpha[targets]
        return (noise_variance(levels, alpha) + alpha.square()) * self.correction[targets]


Facts.saved = tuple(spec.name for spec in fields(Facts))


class Dynamics:
    """The posterior mean plus `errors` of the features: either one draw, or several of the reward's for caution.

    A cautious model is the mean one. It charges for going where the reward is still unknown.
    """

    def __init__(
        self,
        facts: Facts,
        network: Callable[[Tensor], Tensor],
        featurise: Callable[[Tensor], Tensor],
        errors: Tensor,
        cautious: bool,
        folds: bool,
    ) -> None:
        self.facts, self.network, self.featurise, self.errors = facts, network, featurise, errors
        self.cautious, self.folds = cautious, folds
        self.slope, self.constant = facts.trend[:-1], facts.trend[-1]
        self.state_range, self.reward_range = facts.state_range.unbind(), facts.reward_range.unbind()

    def usual_reward(self, inputs: Tensor) -> Tensor:
        """The mean reward of a step that goes on, from states and moves side by side."""
        means = torch.addmm(self.constant, inputs, self.slope) + self.network(inputs)[:, : len(self.constant)]
        return means[:, REWARD].clamp(*self.facts.reward_range[:, 0])

    def __call__(self, states: Tensor, moves: Tensor, shocks: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        inputs, size = torch.cat([states, moves], dim=1), states.shape[1]
        corrections, levels, score = self.network(inputs).split([size + 2, size + 2, 1], dim=1)
        change, rewards = torch.addmm(self.constant, inputs, self.slope).add_(corrections).split([size, 2], dim=1)
        rewards, errors = rewards.clamp(*self.reward_range), self.featurise(inputs) @ self.errors
        if self.cautious:
            rewards[:, 0] -= torch.linalg.vector_norm(errors, dim=1)
        else:
            state_error, reward_error, score_error = errors.split([size, 2, 1], dim=1)
            change, score = change + state_error, score + score_error
            rewards += eq.prize(reward_error) if self.folds else reward_error
        if shocks is not None:
            change = change.addcmul(shocks, self.facts.variances(levels[:, :size], slice(size)).sqrt_())
        chance = eq.termination_chance(score[:, 0], self.facts.oversampling)
        return rewards[:, 0].lerp(rewards[:, 1], chance), (states + change).clamp_(*self.state_range), 1 - chance
