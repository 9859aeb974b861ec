"""The window, the GIF and the animation in TensorBoard."""

import io

import gymnasium as gym
import numpy as np
import pygame
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import Sign

import neural_voql as nv
from neural_voql.cli import main

pytestmark = pytest.mark.usefixtures("here")
gym.register("Sign-v0", Sign, disable_env_checker=True)


@pytest.fixture
def sea():
    assert main(["train", "neural_voql/DeepSea-v0", "--env-arg", "size=4", "--steps", "600", "--out", "run"]) == 0
    env = gym.make("neural_voql/DeepSea-v0", size=4, render_mode="rgb_array")
    assert nv.evaluate(nv.load("run"), env, 1).mean > 0.9
    return env.render()


def test_the_gif_and_tensorboard_show_the_policy_to_its_end(sea):
    assert main(["watch", "run", "--gif", "--best", "--episodes", "2"]) == 0
    (event,) = EventAccumulator("run").Reload().Images("policy")
    gif, preview = Image.open("run/policy.gif"), Image.open(io.BytesIO(event.encoded_image_string))
    assert (gif.n_frames, preview.n_frames, gif.info["duration"]) == (
        8,
        4,
        100,
    )  # The last two frames of a dive are alike.
    first = np.asarray(gif.convert("RGB"), float)
    gif.seek(7)
    last = np.asarray(gif.convert("RGB"), float)
    assert abs(last - sea).mean() < 0.2 * abs(first - sea).mean()


def test_a_window_shows_every_frame_until_it_is_closed(sea, monkeypatch):
    shown = []
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(
        pygame.display, "flip", lambda: shown.append(pygame.surfarray.array3d(pygame.display.get_surface()))
    )
    nv.watch("run")
    assert len(shown) == 5 and (shown[-1].swapaxes(0, 1) == sea).all()
    monkeypatch.setattr(pygame.event, "get", lambda: [pygame.event.Event(pygame.QUIT)])
    nv.watch("run", episodes=100)
    assert len(shown) == 6


def test_an_endless_episode_is_cut():
    env = gym.make("CliffWalking-v1")
    nv.train(nv.VOQL(env), env, 1, "run", eval_episodes=0)
    nv.watch("run", "walk.gif", max_steps=3)
    assert Image.open("walk.gif").n_frames <= 4


def test_what_cannot_be_shown_is_named(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("sys.platform", "linux")
    nv.train(nv.VOQL(Sign()), gym.make("Sign-v0"), 5, "run")
    for gif, message in ((None, "no screen"), ("run/config.toml", r"end in \.gif"), ("a.gif", "cannot be drawn")):
        with pytest.raises(nv.UsageError, match=message):
            nv.watch("run", gif)


def test_a_broken_renderer_costs_only_the_animation(monkeypatch):
    env = gym.make("CartPole-v1")
    monkeypatch.setattr(type(env.unwrapped), "render", lambda self: 1 / 0)
    with pytest.warns(match="no animation"):
        nv.train(nv.VOQL(env), env, 5, "run")
    assert nv.load("run").steps == 5
