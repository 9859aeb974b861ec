"""The reasons why a run may not be learning. Each is a test of its returns and its stored steps."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from neural_voql.experiments.trend import SIGNIFICANT, Trend
from neural_voql.runs import hidden_state
from neural_voql.runs.experience import Experience, Sample
from neural_voql.runs.markov import Predictability, predictability

_NOISY = 0.85  # The share of the rewards' variance that nothing predicts.
_LEAST_EPISODES, _BEST_SHARE = 10, 0.1
_UNSEEN = 0.1  # The share of an advantage that the discount lets through, against one that is spread evenly.
_TOO_FAR = 50  # The horizon, in units of the time for which the state persists.


@dataclass(frozen=True)
class Finding:
    """A likely cause of poor learning, with the `evidence` for it and a `remedy` to try."""

    name: str
    """One of "hidden state", "no reward", "noise", "horizon" and "too few steps"."""
    evidence: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.name.capitalize()}: {self.evidence} {self.remedy}"


def findings(agent: Any, trend: Trend) -> list[Finding]:
    """All that apply. An agent with a `horizon` keeps no steps in order, and is judged by its returns alone."""
    found: list[Finding | None] = []
    if experience := Experience.of(agent):
        sample, measured = experience.sample(), predictability(experience)
        found += [_hidden_state(agent, measured), _no_reward(agent, experience, sample), _noise(measured)]
        found += [_horizon(agent, trend, experience, sample)]
    elif trend.known and len(trend.episodes) and not (trend.episodes[:, 1].any() or trend.points[:, 1].any()):
        found.append(_nothing_found(agent, "every episode has earned 0."))
    causes = [finding for finding in found if finding]
    return causes + _too_few_steps(agent, trend, explained=bool(causes))


def _hidden_state(agent: Any, measured: Predictability | None) -> Finding | None:
    if not (measured and measured.hidden) or hidden_state.is_recurrent(agent):
        return None
    return Finding("hidden state", hidden_state.evidence(measured), hidden_state.remedy(agent.settings.history))


def _no_reward(agent: Any, experience: Experience, sample: Sample) -> Finding | None:
    """Where some episodes terminate sooner than others, even a constant reward has something to teach."""
    rewards, lengths = experience.rewards, np.bincount(experience.firsts)
    if not rewards.any():
        return _nothing_found(agent, "every reward so far has been 0.")
    ended = lengths[experience.firsts[experience.terminated]]
    if lengths.max() == 1 or (len(ended) and ended.min() < lengths.max()):
        return None
    if not np.ptp(rewards):
        return _nothing_found(agent, f"every step has paid {rewards[0]:.4g}, and no episode has ended early.")
    if rewards.max() > 0:
        return None
    terms = np.hstack([np.ones((len(sample.actions), 1)), sample.actions, sample.actions**2, np.abs(sample.actions)])
    left = sample.rewards - terms @ np.linalg.lstsq(terms, sample.rewards)[0]
    of_actions = left.var() < 1e-4 * sample.rewards.var()
    if (of_actions or _always_a_free_action(sample)) and _leads_somewhere(sample):
        return _nothing_found(agent, "no step has paid more than 0, and all it can learn from these is to avoid costs.")
    return None


def _nothing_found(agent: Any, evidence: str) -> Finding:
    settings = agent.settings
    if settings.bonus == "none" or getattr(settings, "optimism", 1) == 0:
        option = "the default bonus and optimism, since this run explores only at random"
    elif agent.name == "psrl":
        option = f"prize={4 * settings.prize:g}"
    else:
        option = f"optimism={3 * settings.optimism:g}"
        option += "" if agent.horizon else ", or hold=4 where the way there takes many like actions"
    return Finding("no reward", evidence, f"If there is a goal, it has yet to reach it. Try more steps, and {option}.")


def _noise(measured: Predictability | None) -> Finding | None:
    if not measured or measured.reward_noise < _NOISY:
        return None
    return Finding(
        "noise",
        f"{measured.reward_noise:.0%} of the rewards' variance is predicted by neither the observation nor the action.",
        "Averaging that out takes many more steps. If you can, pay the expected reward, or put its cause in the "
        "observation. Raise eval_episodes, so that luck does not pick the best policy.",
    )


def _horizon(agent: Any, trend: Trend, experience: Experience, sample: Sample) -> Finding | None:
    """Only for a policy that has stopped improving, well short of the best episodes of its training."""
    discount, firsts = agent.describe()["discount"], experience.firsts
    starts = np.unique(firsts)[:-1]  # The last may be open.
    if len(starts) < _LEAST_EPISODES or not trend.known or trend.change > 0:
        return None
    totals, discounted = (experience.returns(factor)[starts] for factor in (1.0, discount))
    best = totals >= np.sort(totals)[-max(round(_BEST_SHARE * len(totals)), 2)]
    best = totals > totals.min() if best.all() else best
    if min(best.sum(), (~best).sum()) < 2 or trend.quarters[1] > (totals[best].mean() + totals[~best].mean()) / 2:
        return None
    horizon, lengths = 1 / (1 - discount), np.bincount(firsts)[starts]
    lead, seen = (returns[best].mean() - returns[~best].mean() for returns in (totals, discounted))
    error = math.sqrt(sum(discounted[side].var(ddof=1) / side.sum() for side in (best, ~best)))
    if seen + SIGNIFICANT * error < _UNSEEN * lead * min(horizon / lengths.mean(), 1):
        return Finding(
            "horizon",
            f"a discount of {discount:.4g} looks about {horizon:.3g} steps ahead, which is too short. Its best "
            f"episodes earned {lead:.3g} more than the others, and the discount makes that {seen:.2g}.",
            f"Try discount={_discount_for(max(2 * lengths[best].mean(), 4 * horizon))}.",
        )
    persists = _persistence(sample)
    if "discount" in agent.settings.given() and min(horizon, lengths.mean()) > _TOO_FAR * persists:
        return Finding(
            "horizon",
            f"a discount of {discount:.4g} looks about {horizon:.0f} steps ahead, which is too far. The observation "
            f"forgets its past within {math.ceil(persists)}, so later rewards add only noise.",
            f"Try discount={_discount_for(4 * persists)}, or leave it out.",
        )
    return None


def _always_a_free_action(sample: Sample) -> bool:
    """Whether each observation that has met several actions has had both a cost and none."""
    states = np.unique(sample.observations, axis=0, return_inverse=True)[1].ravel()
    visits = [states == state for state in np.flatnonzero(np.bincount(states) > 1)]
    rewards = [sample.rewards[rows] for rows in visits if np.ptp(sample.actions[rows], axis=0).any()]
    return bool(rewards) and all(paid.min() < 0 == paid.max() for paid in rewards)


def _leads_somewhere(sample: Sample) -> bool:
    """Whether a far goal is possible: the state persists, or the same step always leads to the same observation."""
    steps = np.hstack([sample.observations, sample.actions])
    distinct = [len(np.unique(rows, axis=0)) for rows in (steps, np.hstack([steps, sample.changes]))]
    return _persistence(sample) > 2 or (distinct[0] == distinct[1] < len(steps) / 2 and bool(sample.changes.any()))


def _persistence(sample: Sample) -> float:
    """1/(1 − ρ) for the observation's slowest value, whose autocorrelation is ρ: about the steps that it remembers."""
    varies = sample.observations.std(0) > 0
    forgotten = np.mean(sample.changes**2, axis=0)[varies] / (2 * sample.observations.var(0)[varies])
    return float(1 / max(forgotten.min(initial=1), 1e-9))


def _discount_for(steps: float) -> str:
    return f"{1 - float(f'{1 / steps:.1g}'):g}"


def _too_few_steps(agent: Any, trend: Trend, explained: bool) -> list[Finding]:
    if not trend.known:
        evidence = "there are too few evaluations and episodes to show a trend."
    elif trend.change > 0:
        evidence = f"the {trend.kind} return is still rising."
    elif not (trend.learned or explained) and np.ptp([*trend.points[:, 1], *trend.episodes[:, 1]]):
        evidence = "the policy is not yet clearly better than its first episodes, and no other cause was found."
    else:
        return []
    return [Finding("too few steps", evidence, f"Carry on with resume --steps {4 * agent.steps}.")]
