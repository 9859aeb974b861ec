"""From settings or a run folder to a loop that is ready to go."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from neural_voql.agents import agent_class, chosen_agent
from neural_voql.errors import UsageError
from neural_voql.runs.config import Config, run_settings
from neural_voql.runs.environments import make_envs
from neural_voql.runs.folder import RunFolder
from neural_voql.runs.loop import Loop


@contextmanager
def new_run(values: Mapping[str, Any]) -> Iterator[tuple[Loop, Config]]:
    chosen = run_settings(values)
    if not chosen.env:
        raise UsageError("Name an environment, as in: neural-voql train CartPole-v1")
    config = Config.from_mapping({**values, "agent": chosen_agent(chosen.agent, values)})
    given = {name: value for name, value in vars(config.agent).items() if name in values}
    with closing(make_envs(chosen)) as env:
        yield Loop(agent_class(config.run.agent)(env, **given), env), config


@contextmanager
def stored_run(folder: RunFolder, **overrides: Any) -> Iterator[tuple[Loop, Config]]:
    with folder.rebuilt(make_envs, **overrides) as (config, env):
        agent, state = folder.restore(config, env)
        if agent.steps >= config.run.steps + config.run.num_envs:
            raise UsageError(f"The run already has {agent.steps:,} steps. --steps is the total, so give a larger one.")
        loop = Loop(agent, env)
        loop.load_state_dict(state)
        yield loop, config
