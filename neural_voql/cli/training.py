"""What `train` and `resume` share: the run, and what is said about it."""

import itertools
import shlex
import sys
from collections import deque
from pathlib import Path

import torch

from neural_voql.cli.hints import command
from neural_voql.errors import UsageError
from neural_voql.runs import announcements
from neural_voql.runs.config import Config
from neural_voql.runs.evaluation import evaluate
from neural_voql.runs.evaluator import cut_after
from neural_voql.runs.files import slug
from neural_voql.runs.folder import RunFolder
from neural_voql.runs.loop import Loop
from neural_voql.runs.moments import Moment
from neural_voql.runs.progress import RecentReturns
from neural_voql.runs.settings import EvalSettings
from neural_voql.runs.training import run


def train_and_tell(loop: Loop, config: Config, folder: RunFolder) -> None:
    torch.set_num_threads(config.run.threads)
    path = shlex.quote(str(folder.path))
    resume = f"{command('neural-voql')} resume {path}"
    last = deque[Moment](maxlen=1)
    try:
        episodes = run(loop, config, folder, progress=True, callbacks=[last.append])
    except FloatingPointError as error:
        if not loop.in_agent:
            raise  # The environment's own error, which needs its traceback.
        raise UsageError(str(error)) from error
    except KeyboardInterrupt, SystemExit:
        print(f"Stopped. Carry on with: {resume}", file=sys.stderr)
        raise
    except OSError as error:
        place = Path(str(error.filename))
        if not (place.is_relative_to(folder.path) or place in folder.path.parents):
            raise  # The environment's own error, which needs its traceback.
        saved = f"The last checkpoint is whole. Mend that, then: {resume}" if folder.checkpoint.exists() else ""
        raise UsageError(f"Cannot write {place}: {error.strerror}. {saved or 'Choose another folder.'}") from error
    if inferred := announcements.inferred(loop.agent.describe()):
        print(inferred)
    if loop.agent.steps < config.run.steps:
        print(f"An evaluation reached the target of {config.run.target:g}.")
    if config.run.eval_episodes:
        result = last[0].evaluation if last else None
        if result is None or len(result.returns) < EvalSettings.episodes:
            result = evaluate(loop.agent, loop.env, max_steps=min(cut_after(episodes), EvalSettings.max_steps))
        print(f"Return of the policy after {loop.agent.steps:,} steps: {result}")
    else:
        recent = RecentReturns()([episode.total_reward for episode in episodes])
        print(f"Not evaluated after {loop.agent.steps:,} steps{recent and f'; recent {recent}'}.")
    print(f"The run is in {path}. See its curves with: {command('tensorboard')} --logdir {path}")


def new_folder(env: str) -> Path:
    """Make the first free one of runs/ENV-1, -2, ...; making it is what keeps two commands from sharing it."""
    for number in itertools.count(1):
        path = Path("runs", f"{slug(env)}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise UsageError(f"Cannot make {path}: {error.strerror}. Name a folder with --out.") from error
        return path
    raise AssertionError
