"""`watch`: a run's policy in a window, or as a GIF."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PIL import Image

from neural_voql.errors import UsageError
from neural_voql.runs import video
from neural_voql.runs.files import write_output
from neural_voql.runs.folder import RunFolder
from neural_voql.runs.screens import has_screen
from neural_voql.runs.settings import WatchSettings

_MOST_FRAMES, _SIDE = 500, 600


def watch(
    folder: str | Path,
    gif: str | Path | None = None,
    *,
    best: bool = False,
    env_arg: dict[str, Any] | None = None,
    trust: bool = False,
    **settings: Any,
) -> None:
    """Show a run's policy in a window, or as a GIF.

    Args:
        folder: The run folder.
        gif: The file to write, in place of opening a window.
        best: As for `load`.
        env_arg: Adds to the run's arguments for `gymnasium.make`.
        trust: As for `load`.
        **settings: `episodes`, `seed` and `max_steps`, and the parts that `load` takes.
    """
    chosen, parts = WatchSettings.split(settings)
    stored = RunFolder(folder, trust)
    if gif is None and not has_screen() and "SDL_VIDEODRIVER" not in os.environ:
        raise UsageError("There is no screen to open a window on. Write a GIF with --gif.")
    if gif is not None and Path(gif).suffix.lower() != ".gif":
        raise UsageError(f"The name of a GIF must end in .gif, and {gif} does not.")
    with stored.rebuilt(video.rendering_env, env_arg, **{"device": "cpu"} | parts) as (config, env):
        agent = stored.restore(config, best=best)[0]
        if gif is None:
            _show(video.frames(agent, env, chosen), config.run.env, video.steps_per_second(env))
        else:
            write_output(Path(gif).expanduser(), video.gif(agent, env, chosen, _MOST_FRAMES, _SIDE))


def _show(frames: Iterable[Image.Image], title: str, rate: float) -> None:
    """Until the frames end, or the window is closed, or Escape is pressed."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame  # Only a window needs it.

    window, clock = None, pygame.time.Clock()
    try:
        for frame in frames:
            if window is None:
                window = pygame.display.set_mode([side * max(_SIDE // max(frame.size), 1) for side in frame.size])
                pygame.display.set_caption(title)
            pygame.transform.scale(
                pygame.image.frombytes(frame.tobytes(), frame.size, "RGB").convert(), window.size, window
            )
            pygame.display.flip()
            clock.tick(rate)
            if any(
                event.type == pygame.QUIT or getattr(event, "key", 0) == pygame.K_ESCAPE for event in pygame.event.get()
            ):
                return
    except pygame.error as error:
        raise UsageError(f"Cannot open a window: {error}. Write a GIF with --gif.") from error
    finally:
        pygame.display.quit()
