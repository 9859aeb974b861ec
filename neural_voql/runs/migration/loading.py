"""Takes a checkpoint of an earlier format through each step, and into an agent."""

from neural_voql.agents.protocol import Agent
from neural_voql.agents.psrl.agent import PSRL
from neural_voql.agents.voql.episodic.agent import EpisodicVOQL
from neural_voql.agents.voql.stationary import StationaryVOQL
from neural_voql.devices import HOST, working_on
from neural_voql.memory.oracle import MemoryOracle
from neural_voql.runs.migration.layout import STEPS
from neural_voql.runs.migration.learner import move_learner, rebuild
from neural_voql.runs.migration.networks import add_embeddings, upgrade_networks
from neural_voql.runs.migration.posterior import move_posterior, solve_anew
from neural_voql.state import State


def load_earlier(agent: Agent, state: State, stored_format: int) -> None:
    """Load a checkpoint's `state`, of a `stored_format` from 1 to 4, into a new `agent`. The state is used up, apart
    from its `loop`, which is brought up to date.
    """
    with working_on(HOST):
        fresh, former = agent.state_dict(), state["agent"].get("learner", {})
        for step in STEPS[stored_format - 1 :]:
            step(state, fresh)
        if isinstance(agent, StationaryVOQL):
            move_learner(state["agent"], fresh)
        upgrade_networks(state["agent"], fresh, stored_format)
        add_embeddings(state["agent"], fresh)
        if isinstance(agent, PSRL):
            move_posterior(state["agent"], fresh)
    agent.load_state_dict(state["agent"])
    if isinstance(agent, StationaryVOQL):
        with working_on(agent.device):
            rebuild(agent.learner, former)
            _keep_retrieval(agent.learner.q.oracle)
    elif isinstance(agent, EpisodicVOQL):
        with working_on(agent.device):
            agent.learner.rebuild_bonuses()
            for part in agent.learner.steps:
                _keep_retrieval(getattr(part.fits, "oracle", None))
    elif isinstance(agent, PSRL):
        with working_on(agent.device):
            solve_anew(agent, state["agent"]["former_bonus"])


def _keep_retrieval(oracle: object) -> None:
    """Labels were fitted to the memories nearest among the inputs. They keep those until training moves them."""
    if isinstance(oracle, MemoryOracle):
        oracle.index.restart(learned=False)
