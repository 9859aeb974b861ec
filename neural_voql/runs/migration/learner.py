"""VOQL without a horizon, from the learner of format 4. Its experience and weights stay, and the rest is derived."""

from neural_voql.agents.voql.learner import Learner
from neural_voql.agents.voql.values import ESTIMATES, F1, MEAN
from neural_voql.devices import to_device
from neural_voql.memory.oracle import MemoryOracle
from neural_voql.runs.migration.labels import carry_policy
from neural_voql.spaces import masked
from neural_voql.state import State

_SAMPLED_ROWS, _SETTLING = 1024, 50


def move_learner(agent: State, fresh: State) -> None:
    """Put what is kept of an `agent`'s state where a new agent's `fresh` state has it.

    An action that was being held is held to its end. Its steps so far were never a transition, and cannot become one.
    """
    old, new = agent["learner"], fresh["learner"]
    agent["learner"] = new | {
        "replay": old["replay"],
        "q": new["q"] | {"oracle": old["oracle"]},
        "schedule": new["schedule"] | {"fitted_at": old["fitted_at"]},
        "rng": old["rng"],
    }
    for _, episode in agent["lanes"]:
        episode["repeats"] = episode["held"] and max(old["calibration"]["hold"] - episode["held"], 0)


def rebuild(learner: Learner, former: State) -> None:
    """Derive the rest of a `learner` that has its experience and weights, from them and from its `former` state.

    Observations keep their scale, and rewards the centre 0, since the weights were fitted under those.
    """
    replay, calibration = learner.replay, learner.calibration
    rows, rewards, longest = replay.rows, calibration.rewards, calibration.horizon.longest
    if (rows["steps"] > 1).any():
        replay.counts.open = False  # A table would take the outcome of a held action for that of one step.
    if len(rows):
        for extreme in (rows["reward"].min(), rows["reward"].max()):
            rewards.note(float(extreme), not rows["continues"].all(), longest)
    if not former["fitted_at"]:
        return
    rewards.rows = former["calibration"]["measured_at"]  # Only the first measure sets the centre.
    rewards.measure(rows["reward"], ~rows["continues"], longest, replay.added)
    calibration.horizon.measure(replay)
    carry_policy(learner, former)
    _measure_values(learner)
    _rescale_gaps(learner)
    learner.gap = former["threshold"] / (learner.settings.switch or 1)
    learner.q.rebuild_bonus(replay)


def _measure_values(learner: Learner) -> None:
    """The size of the bonus and the trace follow how the values vary."""
    replay = learner.replay
    rows = replay.spaced(_SAMPLED_ROWS)[0] % replay.capacity
    here, after = (
        learner.action_spec.peak(
            masked(learner.q.oracle.predict(replay.points(slots))[:, MEAN], replay.observations.forbidden(slots))
        )
        for slots in (replay.rows["here"][rows], replay.rows["after"][rows])
    )
    for _ in range(_SETTLING * (len(rows) > 1)):
        learner.calibration.horizon.follow(here, after, to_device(replay.rows["continues"][rows]))


def _rescale_gaps(learner: Learner) -> None:
    """The heads of f₁, f₂ and f₋₂ were in the units of the rewards, and are now in those of the bonus."""
    oracle, gaps, size = learner.q.oracle, slice(F1, ESTIMATES), learner.calibration.bonus_size or 1
    network = oracle.network
    by_head = [network.scale, network.offset, network.mean_offset]
    if isinstance(oracle, MemoryOracle):
        by_head += [oracle.bound, oracle.labels.movedim(1, 0), oracle.pull.movedim(1, 0)]
    for values in by_head:
        values[gaps] /= size
    network.load_state_dict(network.state_dict())  # Its predictions fold these in.
