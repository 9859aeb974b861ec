"""From what a user gives `add_episodes` to the checked steps that a replay buffer has room for."""

import warnings
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

from neural_voql.errors import UsageError
from neural_voql.logs import Log, checked, episodes_of, stored_log
from neural_voql.openers import opened
from neural_voql.replay import ReplayBuffer
from neural_voql.settings import Settings, setting
from neural_voql.spaces import Preprocessor, Task


@dataclass(frozen=True, kw_only=True)
class DataSettings(Settings):
    """The arguments of `add_episodes` and `fit`."""

    weight: float = setting(1.0, "what a given step counts as, beside one of the agent's own", 1e-6, 1)
    updates: int = setting(1, "gradient steps", low=1)


def logs_of(source: Any, task: Task, preprocessor: Preprocessor, replay: ReplayBuffer) -> deque[Log]:
    """All of `source` is checked, but only its latest steps are held: those that would not be overwritten at once."""
    source = opened(source)
    if hasattr(source, "replay_buffer"):
        replace(task, action_space=source.task.action_space).require_fit(source.task)
        other = source.on_host().replay_buffer()
        found = iter([stored_log(other, source.preprocessor, preprocessor)] if len(other.rows) else [])
    else:
        found = checked(episodes_of(source), preprocessor)
    logs, held, total, room = deque[Log](), 0, 0, min(replay.capacity, replay.most_frames)
    for log in found:
        logs.append(log)
        held, total = held + len(log), total + len(log)
        while held - len(logs[0]) >= room:
            held -= len(logs.popleft())
    if not total:
        raise UsageError("The data has no steps.")
    if total > room:
        setting = "capacity" if room == replay.capacity else "storage"
        message = f"The data has {total:,} steps, and about the last {room:,} are kept. Raise {setting} to keep more."
        warnings.warn(message, stacklevel=3)
    return logs
