"""From settings or a run folder to a loop that is ready to go."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from neural_voql.agents import agent_class, chosen_agent
from neural_voql.errors import UsageError
from neural_voql.runs.config import Config, run_settings
from neural_voql.runs.environments import make_envs
from neural_voql.runs.folder import RunFolder, as_data
from neural_voql.runs.loop import Loop
from neural_voql.runs.settings import RunSettings, require_work


@contextmanager
def new_run(values: Mapping[str, Any], trust: bool = False) -> Iterator[tuple[Loop, Config]]:
    """With `trust`, a run folder among the data may name code."""
    chosen = run_settings(values)
    if not chosen.env:
        raise UsageError("Name an environment, as in: neural-voql train CartPole-v1")
    require_work(chosen.steps, bool(chosen.data))
    config = Config.from_mapping({**values, "agent": chosen_agent(chosen.agent, values)})
    given = {name: value for name, value in vars(config.agent).items() if name in values}
    with closing(make_envs(chosen)) as env:
        loop = Loop(agent_class(config.run.agent)(env, **given), env)
        _add_data(loop.agent, chosen, trust)
        yield loop, config


@contextmanager
def stored_run(folder: RunFolder, **overrides: Any) -> Iterator[tuple[Loop, Config]]:
    with folder.rebuilt(make_envs, **overrides) as (config, env):
        agent, state = folder.restore(config, env)
        if agent.steps >= config.run.steps + config.run.num_envs:
            raise UsageError(f"The run already has {agent.steps:,} steps. --steps is the total, so give a larger one.")
        if not folder.checkpoint.is_file():  # It was killed before it could store its data.
            _add_data(agent, config.run, folder.trust)
        loop = Loop(agent, env)
        loop.load_state_dict(state)
        yield loop, config


def _add_data(agent: Any, run: RunSettings, trust: bool) -> None:
    for source in run.data:
        agent.add_episodes(as_data(source, trust), run.data_weight)
