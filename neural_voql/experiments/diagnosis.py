"""Why is a run not learning, what is there to try, and is it still finding new things?"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neural_voql.agents.base import BaseAgent, TrajectorySample
from neural_voql.agents.voql.agent import VOQL
from neural_voql.bonuses.features import FourierFeatures
from neural_voql.errors import UsageError
from neural_voql.experiments.diagnosis_plot import StateMap, plot
from neural_voql.experiments.findings import Finding, findings
from neural_voql.experiments.trend import Trend
from neural_voql.runs.experience import Experience
from neural_voql.runs.folder import load
from neural_voql.spaces import ObservationSpec, Scaler
from neural_voql.state import normal
from neural_voql.theory import LinearClass, discovered, eluder_estimate

_MOST_STEPS, _MOST_VALUES, _ELUDER_STEPS = 5000, 2**25, 1000
_LEAST_STEPS = 20
_WIDEST = 32  # Wider observations are projected at random, which keeps their distances.
_RADIUS, _EPSILON = 0.4, 0.5
_STILL_NEW, _STILL_UNSURE = 0.1, 0.25


@dataclass(frozen=True)
class Diagnosis:
    """What `diagnose` found. Printing it gives all of that in words."""

    findings: list[Finding]
    """The causes that were found, each with its evidence and what to try. A healthy run has none."""
    summary: str
    """What the returns show, in a sentence."""
    places: int
    """Balls of 0.4 standard deviations that the path needs to be covered."""
    new_places: int
    """Those first reached in the last quarter of the stored steps."""
    width: float
    """The agent's mean width on that quarter, as a share of its prior's."""
    earlier_width: float
    """The same on the steps before it."""
    eluder: int
    """A lower bound on the eluder dimension at ε = 0.5 of the smooth functions that the bonus uses, on this path."""
    returns: tuple[float, float] | None
    """The median return in the third quarter of the run and in the fourth, if there are enough to tell."""
    improving: bool
    """Whether the return is still rising."""
    plots: Path
    """The picture that was written."""

    @property
    def novelty_arrives(self) -> bool:
        """Whether over a tenth of the `places` are new."""
        return self.new_places > _STILL_NEW * self.places

    @property
    def verdict(self) -> str:
        """Whether more training will help, in a sentence."""
        if self.improving:
            return "Likely: the return is still rising."
        if self.returns is None:
            return "Too early to tell: there are too few episodes."
        if self.novelty_arrives or self.width > _STILL_UNSURE:
            return "Possibly: the return is not rising, but the agent still explores."
        if any(finding.name in ("no reward", "noise", "too few steps") for finding in self.findings):
            return "Possibly: the return is not rising yet."
        return "Unlikely: the return is not rising, and little is new."

    def __str__(self) -> str:
        causes = "\n".join(f"- {finding}" for finding in self.findings) or "No fault was found."
        return (
            f"{self.summary}\n{causes}\n"
            f"Novelty: {'still arriving' if self.novelty_arrives else 'has died down'}. "
            f"{self.new_places:,} of {self.places:,} places were first reached in the last quarter.\n"
            f"Uncertainty: {self.width:.2%} of the prior's along the last quarter of its path, "
            f"and {self.earlier_width:.2%} along the rest.\n"
            f"Eluder dimension: at least {self.eluder:,}, for smooth functions at a scale of {_EPSILON}.\n"
            f"Will more training help? {self.verdict}\n"
            f"Plots: {self.plots}"
        )


def diagnose(folder: str | Path, **parts: Any) -> Diagnosis:
    """Look for the reasons why a run is not learning.

    Args:
        folder: The run folder. It gets a `diagnosis.png`.
        **parts: `best`, `trust` and the parts, as for `load`.
    """
    agent, path, rng = load(folder, **parts), Path(folder).expanduser(), np.random.default_rng(0)
    assert isinstance(agent, BaseAgent)
    if agent.steps < _LEAST_STEPS:
        raise UsageError(f"The run has only {agent.steps} steps. Train it for longer first.")
    trajectory = agent.trajectory(min(_MOST_STEPS, _MOST_VALUES // agent.preprocessor.obs_spec.size))
    states = _standardised(trajectory, rng)
    region = discovered(states, _RADIUS * math.sqrt(states.shape[1]))
    recent = trajectory.steps > agent.steps - (agent.steps - trajectory.steps[0]) / 4
    trend = Trend.of(path, agent.steps)
    found = Diagnosis(
        findings=findings(agent, trend),
        summary=_summary(trend),
        places=int(region[-1]),
        new_places=int(region[-1] - region[~recent][-1]),
        width=float(trajectory.widths[recent].mean() if recent.any() else trajectory.widths.mean()),
        earlier_width=float(trajectory.widths[~recent].mean()),
        eluder=_eluder(states, trajectory.moves, rng),
        returns=trend.quarters if trend.known else None,
        improving=trend.known and trend.change > 0,
        plots=path / "diagnosis.png",
    )
    places = StateMap.of(np.asarray(trajectory.inputs), states)
    plot(found.plots, agent.steps, trend, trajectory, region, places, _values(agent, trajectory))
    return found


def _summary(trend: Trend) -> str:
    if not trend.known:
        return "The run is too short to show whether it learns."
    third, last = trend.quarters
    level = f"the {trend.kind} return is {last:.4g}, against {trend.start:.4g} in its first episodes"
    course = f"It has {'risen' if trend.change > 0 else 'fallen'} from {third:.4g} in the third quarter of the run"
    best = ", so try the best policy, with --best" * (trend.change < 0 and trend.kind == "evaluation")
    verdict = "It has learned" if trend.learned else "It has not clearly learned"
    return f"{verdict}: {level}. {course + best if trend.change else 'It shows no clear trend of late'}."


def _values(agent: BaseAgent[Any], trajectory: TrajectorySample) -> tuple[str, np.ndarray]:
    """With their title. An agent that draws whole models has no one estimate, so it gets what really followed."""
    if isinstance(agent, VOQL):
        return "value of the actions taken, in the states visited", agent.values_along(trajectory)
    experience = Experience.of(agent)
    assert experience
    returns = experience.returns(agent.describe()["discount"])
    numbers, replay = experience.replay.spaced(len(trajectory.steps))[0], experience.replay
    return "discounted return that followed the states visited", returns[numbers - replay.added + len(returns)]


def _standardised(trajectory: TrajectorySample, rng: np.random.Generator) -> np.ndarray:
    raw = trajectory.inputs
    scaler = Scaler(ObservationSpec(raw.shape[1]))
    scaler.fit(raw)
    x = scaler(raw)
    return (x @ normal(rng, x.shape[1], _WIDEST) / math.sqrt(x.shape[1]) if x.shape[1] > _WIDEST else x).numpy()


def _eluder(states: np.ndarray, moves: np.ndarray, rng: np.random.Generator) -> int:
    pairs = torch.from_numpy(np.hstack([states, moves]))[:: len(states) // _ELUDER_STEPS + 1]
    return eluder_estimate(LinearClass(1), FourierFeatures(pairs.shape[1], 1, rng)(pairs).double().numpy(), _EPSILON)
