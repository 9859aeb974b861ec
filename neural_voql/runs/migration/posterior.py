"""Up to format 4, PSRL searched its model for each action. The model stays, and a critic and an actor solve it."""

import torch

from neural_voql.agents.psrl.agent import PSRL
from neural_voql.agents.psrl.posterior import sampler_of
from neural_voql.bonuses import Layout, make_bonus
from neural_voql.state import State

_ROUNDS_PER_VALUE, _FEWEST_ROUNDS, _MOST_ROUNDS = 60, 200, 600
_MODEL_FITS, _MASK_FITS = 300, 50


def move_posterior(agent: State, fresh: State) -> None:
    """Give an `agent`'s state the parts that only a new agent's `fresh` state has.

    The bonus lay on the inputs, and the model's optimiser had no axes, so both start anew. So does the network
    of a large state, which was smaller.
    """
    old, new = agent["continuous"], fresh["continuous"]
    agent["longest"], agent["former_bonus"] = 0, old["posterior"]["bonus"]
    old |= {name: new[name] for name in ("masks", "solver", "real", "hindsight")} | {"code": new["code"] | old["code"]}
    for _, episode in agent["lanes"]:
        episode["carried"] = episode["kept"] = torch.zeros(0)
    old["posterior"] |= {name: new["posterior"][name] for name in ("bonus", "unexplained", "guidance")}
    oracle, fresh_oracle = old["posterior"]["oracle"], new["posterior"]["oracle"]
    oracle["network"]["optimiser"] = fresh_oracle["network"]["optimiser"]
    if len(oracle["network"]["vector"]) != len(fresh_oracle["network"]["vector"]):
        old["posterior"]["oracle"] = fresh_oracle


def solve_anew(agent: PSRL, former_bonus: State) -> None:
    """Train the critic and the actor of an `agent` that has only its model. A finite model needs neither.

    The mean model charges for uncertainty, so it is the one that the run had only under its `former_bonus`.
    """
    if not agent.fitted_at or agent.is_finite:
        return
    world, posterior = agent.continuous, agent.continuous.posterior
    world.rebuild(0 if posterior.oracle.network.fits else _MODEL_FITS, _MASK_FITS)
    bonus, inputs = make_bonus(agent.settings.bonus), world.code.size + world.action_spec.width
    bonus.start(Layout(inputs, 1, posterior.targets + 1, posterior.exact), 0)
    bonus.load_state_dict(former_bonus)
    present, posterior.sampler = posterior.sampler, sampler_of(bonus, agent.settings.bonus)
    world.rounds = min(max(_ROUNDS_PER_VALUE * world.code.size, _FEWEST_ROUNDS), _MOST_ROUNDS)
    agent.draw_from_store()
    posterior.sampler = present
