"""Tells the user of a memoryless agent, once, that the task hides some of its state."""

import sys
import warnings
from pathlib import Path
from typing import Any
from weakref import WeakSet

from neural_voql.runs.experience import Experience
from neural_voql.runs.files import replace_file
from neural_voql.runs.markov import Predictability, predictability

FILE = "hidden-state.txt"
_FIRST_TEST = 1000
_told: WeakSet[Any] = WeakSet()


def is_recurrent(agent: Any) -> bool:
    """Whether its network carries a state from step to step, so that the past is not hidden from it."""
    return getattr(agent, "remembers", False)


def evidence(found: Predictability) -> str:
    return f"earlier steps predict {found.hidden:.0%} of what the observation leaves open about the {found.target}."


def remedy(history: int) -> str:
    longer = 4 * history
    return (
        f"If that matters for acting, try history={longer} (--history {longer}) for the last few steps, "
        'or network="gru" (--network gru) for a longer memory.'
    )


class HiddenStateNotice:
    """Tests the stored steps at 1,000 steps and at each doubling, until it has something to say.

    It prints that if the run is `shown`, and warns otherwise. A `folder` keeps it, and so does not say it again.
    """

    def __init__(self, agent: Any, folder: Path | None, shown: bool) -> None:
        self.agent, self.file, self.shown, self.doublings = agent, folder and folder / FILE, shown, _doublings(agent)
        remembers = is_recurrent(agent) or getattr(agent.settings, "history", 1) > 1
        self.done = remembers or agent in _told or bool(self.file and self.file.exists())

    def check(self) -> None:
        """To be called after each step."""
        if self.done or self.doublings == _doublings(self.agent):
            return
        self.doublings, experience = _doublings(self.agent), Experience.of(self.agent)
        found = predictability(experience) if experience else None
        if not (found and found.hidden):
            return
        self.done, text = True, f"The task seems to hide some of its state: {evidence(found)} {remedy(1)}"
        _told.add(self.agent)
        if self.file:
            replace_file(self.file, f"{text}\n".encode())
        if self.shown:
            print(text, file=sys.stderr)
        else:
            warnings.warn(text, stacklevel=4)


def _doublings(agent: Any) -> int:
    return int(agent.steps // _FIRST_TEST).bit_length()
