"""Is a run still finding new things, and is more training likely to help?"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neural_voql.agents.base import BaseAgent, TrajectorySample
from neural_voql.bonuses.features import FourierFeatures
from neural_voql.errors import UsageError
from neural_voql.experiments.diagnosis_plot import plot
from neural_voql.runs.folder import load
from neural_voql.runs.tables import EPISODES
from neural_voql.spaces import ObservationSpec, Scaler
from neural_voql.state import normal
from neural_voql.theory import LinearClass, discovered, eluder_estimate

_MOST_STEPS, _MOST_VALUES, _ELUDER_STEPS = 5000, 2**25, 1000
_LEAST_STEPS, _LEAST_EPISODES = 20, 3
_WIDEST = 32  # Wider observations are projected at random, which keeps their distances.
_RADIUS, _EPSILON = 0.4, 0.5
_STILL_NEW, _STILL_UNSURE, _SIGNIFICANT = 0.1, 0.25, 2.0


@dataclass(frozen=True)
class Diagnosis:
    places: int
    """Balls of 0.4 standard deviations that the path needs to be covered."""
    new_places: int
    """Those first reached in the last quarter of the stored steps."""
    width: float
    """The agent's mean width on that quarter, as a share of its prior's."""
    earlier_width: float
    eluder: int
    """A lower bound on the eluder dimension at ε = 0.5 of the smooth functions that the bonus uses, on this path."""
    returns: tuple[float, float] | None
    """The mean training return in the third quarter of the run and in the fourth, if each has a few episodes."""
    improving: bool
    plots: Path

    @property
    def novelty_arrives(self) -> bool:
        return self.new_places > _STILL_NEW * self.places

    @property
    def verdict(self) -> str:
        if self.improving:
            return "Likely: the return is still rising."
        if self.returns is None:
            return "Too early to tell: there are too few episodes."
        if self.novelty_arrives or self.width > _STILL_UNSURE:
            return (
                "Possibly: the return is level, but the agent still explores. If that lasts, the task may be growing."
            )
        return "Unlikely: the return is level and little is new. Try another network, agent or history."

    def __str__(self) -> str:
        trend = (
            ""
            if self.returns is None
            else " Mean return, third quarter to fourth: {:.4g} to {:.4g}.".format(*self.returns)
        )
        return (
            f"Novelty: {'still arriving' if self.novelty_arrives else 'has died down'}. "
            f"{self.new_places:,} of {self.places:,} places were first reached in the last quarter.\n"
            f"Uncertainty: {self.width:.2%} of the prior's along the last quarter of its path, "
            f"and {self.earlier_width:.2%} along the rest.\n"
            f"Eluder dimension: at least {self.eluder:,}, for smooth functions at a scale of {_EPSILON}.\n"
            f"Will more training help? {self.verdict}{trend}\n"
            f"Plots: {self.plots}"
        )


def diagnose(folder: str | Path, **parts: Any) -> Diagnosis:
    """Also writes `diagnosis.png` into the folder. `trust` and the `parts` are as for `load`."""
    agent, path, rng = load(folder, **parts), Path(folder).expanduser(), np.random.default_rng(0)
    assert isinstance(agent, BaseAgent)
    if agent.steps < _LEAST_STEPS:
        raise UsageError(f"The run has only {agent.steps} steps. Train it for longer first.")
    trajectory = agent.trajectory(min(_MOST_STEPS, _MOST_VALUES // agent.preprocessor.obs_spec.size))
    states = _standardised(trajectory, rng)
    region = discovered(states, _RADIUS * math.sqrt(states.shape[1]))
    recent = trajectory.steps > agent.steps - (agent.steps - trajectory.steps[0]) / 4
    episodes = [episode for episode in EPISODES.read(path) if episode.step <= agent.steps]
    ends, returns = np.array([(episode.step, episode.total_reward) for episode in episodes]).reshape(-1, 2).T
    third, fourth = (returns[np.ceil(4 * ends / agent.steps) == quarter] for quarter in (3, 4))
    enough = min(len(third), len(fourth)) >= _LEAST_EPISODES
    found = Diagnosis(
        places=int(region[-1]),
        new_places=int(region[-1] - region[~recent][-1]),
        width=float(trajectory.widths[recent].mean() if recent.any() else trajectory.widths.mean()),
        earlier_width=float(trajectory.widths[~recent].mean()),
        eluder=_eluder(states, trajectory.moves, rng),
        returns=(float(third.mean()), float(fourth.mean())) if enough else None,
        improving=enough and _rises(third, fourth),
        plots=path / "diagnosis.png",
    )
    plot(found.plots, agent.steps, trajectory, region, ends, returns)
    return found


def _standardised(trajectory: TrajectorySample, rng: np.random.Generator) -> np.ndarray:
    raw = trajectory.inputs
    scaler = Scaler(ObservationSpec(raw.shape[1]))
    scaler.fit(raw)
    x = scaler(raw)
    return (x @ normal(rng, x.shape[1], _WIDEST) / math.sqrt(x.shape[1]) if x.shape[1] > _WIDEST else x).numpy()


def _eluder(states: np.ndarray, moves: np.ndarray, rng: np.random.Generator) -> int:
    pairs = torch.from_numpy(np.hstack([states, moves]))[:: len(states) // _ELUDER_STEPS + 1]
    return eluder_estimate(LinearClass(1), FourierFeatures(pairs.shape[1], 1, rng)(pairs).double().numpy(), _EPSILON)


def _rises(before: np.ndarray, after: np.ndarray) -> bool:
    error = math.sqrt(before.var(ddof=1) / len(before) + after.var(ddof=1) / len(after))
    return bool(after.mean() - before.mean() > _SIGNIFICANT * error)
