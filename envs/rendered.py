"""What our environments share."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw

INK, PAPER, GOAL, AGENT = "#22303c", "#f4f7fa", "#f2b134", "#1769aa"


class RenderedEnv(gym.Env[np.ndarray, Any]):
    """An environment with discrete actions that draws itself as an RGB array."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 10}  # type: ignore[misc]
    canvas: tuple[int, int]

    def __init__(self, actions: int, render_mode: str | None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        self.actions, self.render_mode = actions, render_mode
        self.action_space = gym.spaces.Discrete(actions)

    def draw(self, pen: ImageDraw.ImageDraw) -> None:
        raise NotImplementedError

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        image = Image.new("RGB", self.canvas, PAPER)
        self.draw(ImageDraw.Draw(image))
        return np.array(image)
