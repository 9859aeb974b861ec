"""Up to format 4, PSRL searched its model for each action. The model stays, and a critic and an actor solve it."""

from neural_voql.agents.psrl.agent import PSRL
from neural_voql.state import State

_ROUNDS_PER_VALUE, _FEWEST_ROUNDS, _MOST_ROUNDS = 60, 200, 600
_MASK_FITS = 50


def move_posterior(agent: State, fresh: State) -> None:
    """Give an `agent`'s state the parts that only a new agent's `fresh` state has.

    The bonus lay on the inputs, and the model's optimiser had no axes, so both start anew.
    """
    old, new = agent["continuous"], fresh["continuous"]
    agent["longest"] = 0
    old |= {name: new[name] for name in ("masks", "solver", "real")} | {"code": new["code"] | old["code"]}
    old["posterior"] |= {name: new["posterior"][name] for name in ("bonus", "unexplained")}
    old["posterior"]["oracle"]["network"]["optimiser"] = new["posterior"]["oracle"]["network"]["optimiser"]


def solve_anew(agent: PSRL) -> None:
    """Train the critic and the actor of an `agent` that has only its model. A finite model needs neither."""
    world = agent.continuous
    if agent.fitted_at and not agent.is_finite:
        world.rebuild(_MASK_FITS)
        world.rounds = min(max(_ROUNDS_PER_VALUE * world.code.size, _FEWEST_ROUNDS), _MOST_ROUNDS)
        agent.draw_from_store()
