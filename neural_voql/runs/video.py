"""The policy at play, as frames and as a GIF."""

import io
import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv
from PIL import Image

from neural_voql.agents.protocol import Agent
from neural_voql.errors import UsageError
from neural_voql.runs.environments import make_env
from neural_voql.runs.evaluation import play
from neural_voql.runs.screens import default_variables
from neural_voql.runs.settings import EvalSettings, RunSettings, WatchSettings
from neural_voql.spaces import Env

_FASTEST = 25  # Frames a second. Browsers slow down a GIF that asks for many more.
_PREVIEW_FRAMES, _PREVIEW_SIDE = 60, 320
_PAUSE = 600  # Milliseconds on the last frame.
# Keeps pygame from looking for a screen and a speaker, and from complaining where there is none.
_NO_DEVICES = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}


def rendering_env(run: RunSettings) -> gym.Env:
    """The run's environment, drawing into arrays."""
    refusal = UsageError(f"{run.env} cannot be drawn. Add 'rgb_array' to its metadata['render_modes'], and render().")
    try:
        with warnings.catch_warnings(action="ignore"):  # Gymnasium's, about a mode that is not offered.
            env = make_env(replace(run, env_arg=run.env_arg | {"render_mode": "rgb_array"}))
    except UsageError as error:
        if "argument 'render_mode'" in str(error):
            raise refusal from error
        raise
    if not _renders(env):
        env.close()
        raise refusal
    return env


def steps_per_second(env: gym.Env) -> float:
    return float(env.metadata.get("render_fps") or _FASTEST)


def frames(agent: Agent, env: gym.Env, settings: EvalSettings, stride: int = 1) -> Iterator[Image.Image]:
    """Every `stride`-th frame of each episode, and its last."""
    agent.task.require_fit(env)
    for number in range(settings.episodes):
        for step, (score,) in enumerate(play(agent, env, settings, number)):
            if score.ended or step % stride == 0:
                yield Image.fromarray(_drawn(env)).convert("RGB")


def gif(agent: Agent, env: gym.Env, settings: EvalSettings, most_frames: int, side: int) -> bytes:
    """At the environment's own speed. Frames are skipped to keep to about `most_frames`, and shrunk to fit `side`."""
    # Playing costs far less than drawing, so the episodes are played once first, to see which frames are needed.
    steps = sum(1 for number in range(settings.episodes) for _ in play(agent, env, settings, number))
    stride = math.ceil(max(steps / most_frames, steps_per_second(env) / _FASTEST))
    with default_variables(_NO_DEVICES):
        first, *others = _small(frames(agent, env, settings, stride), side)
    milliseconds, file = 1000 * stride / steps_per_second(env), io.BytesIO()
    durations = [milliseconds] * len(others) + [milliseconds + _PAUSE]
    first.save(file, "GIF", save_all=True, append_images=others, duration=durations if others else _PAUSE, loop=0)
    return file.getvalue()


def preview(agent: Agent, env: Env) -> bytes | None:
    """One small episode, if the environment can be drawn. It draws into arrays for that long."""
    single = env.envs[0] if isinstance(env, SyncVectorEnv) else env
    if not (isinstance(single, gym.Env) and (single.render_mode == "rgb_array" or _renders(single))):
        return None
    mode, single.unwrapped.render_mode = single.unwrapped.render_mode, "rgb_array"
    try:
        return gif(agent, single, WatchSettings(), _PREVIEW_FRAMES, _PREVIEW_SIDE)
    finally:
        single.unwrapped.render_mode = mode


def _renders(env: Env) -> bool:
    return "rgb_array" in env.metadata.get("render_modes", ())


def _drawn(env: gym.Env) -> np.ndarray:
    try:
        frame = np.asarray(env.render())
    except gym.error.DependencyNotInstalled as error:
        raise UsageError(f"Drawing this environment needs a package that is missing: {error}") from error
    except RuntimeError as error:
        if "OpenGL" not in str(error):
            raise
        raise UsageError(f"{error} To draw without a screen, set MUJOCO_GL=egl or MUJOCO_GL=osmesa.") from error
    if frame.ndim not in (2, 3):
        raise UsageError(f"render() must return an image, but its result has the shape {frame.shape}.")
    return (frame * (255 if frame.dtype.kind == "f" and frame.max() <= 1 else 1)).astype(np.uint8)


def _small(images: Iterable[Image.Image], side: int) -> Iterator[Image.Image]:
    for image in images:
        longest = max(image.size)
        if 2 * longest <= side:  # A grid of a few cells.
            image = image.resize(
                (image.width * (side // longest), image.height * (side // longest)), Image.Resampling.NEAREST
            )
        image = image.reduce(math.ceil(max(image.size) / side))
        yield image.quantize(method=Image.Quantize.FASTOCTREE)
