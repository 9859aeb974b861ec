"""Where different states look alike, a policy of format 4 broke out of loops by a toll on repeated actions.

Without the toll, it needs actions that lead into no loop. The steps before an observation tell look-alikes apart, so
a model of the stored episodes that remembers those steps shows the loops, and which changes of action remove them.
"""

from collections import Counter, defaultdict

import numpy as np

from neural_voql.replay import ReplayBuffer

Action = tuple[int, ...]
History = tuple[tuple[tuple[int, Action], ...], int]
"""The latest slots with the actions taken there, and then the present slot."""

_REMEMBERED_STEPS, _SWEEPS = 3, 100
_START: tuple[int, Action] = -1, ()
_LEAST_GAIN = 0.01  # Of the value. Less is more likely an error of the model.
_MOST_WORK = 10**6  # Histories visited in all, which bounds the time that a large task takes to open.


def without_loops(policy: dict[int, Action], replay: ReplayBuffer, discount: float) -> dict[int, Action]:
    """Improve a `policy`, which maps slots to actions, one slot at a time, by its discounted value in the model."""
    model = _HistoryModel(replay, discount)
    (value, reached), before = model.evaluate(policy), None
    while policy is not before:
        before = policy
        for slot in reached:
            for action in model.tried[slot] if slot in policy and model.work < _MOST_WORK else ():
                changed = policy | {slot: action}
                worth, reaches = model.evaluate(changed)
                if worth > value + _LEAST_GAIN * abs(value):
                    policy, value, reached = changed, worth, reaches
    return policy


class _HistoryModel:
    """An action leads where it did after the longest end of the history at which it was ever taken.

    If that is only a part of the history, and the outcome varied there, it is unknown: taking it for a fair gamble
    is what makes a table walk in circles.
    """

    def __init__(self, replay: ReplayBuffer, discount: float) -> None:
        self.discount, self.work = discount, 0
        self.starts = Counter[History]()
        self.tried: dict[int, dict[Action, None]] = defaultdict(dict)
        self.outcomes: dict[tuple[History, Action], Counter[int | None]] = defaultdict(Counter)
        """How often each slot followed, or a termination."""
        self.rewards: dict[tuple[History, Action], float] = defaultdict(float)
        self.worst = min(float(replay.rows["reward"].min()), 0) / (1 - discount)
        rows, histories = replay.rows_since(0), dict[int, History]()
        columns = (
            replay.rows[name][rows].tolist() for name in ("here", "action", "reward", "after", "continues", "gap")
        )
        for number, (here, chosen, reward, after, continues, gap) in enumerate(zip(*columns, strict=True)):
            history, action = histories.pop(number - gap, ((_START,), here)), tuple(chosen)
            if not gap:
                self.starts[history] += 1
            self.tried[here][action] = None
            for end in _ends(history):
                self.outcomes[end, action][after if continues else None] += 1
                self.rewards[end, action] += reward
            histories[number] = _extended(history, action, after)

    def evaluate(self, policy: dict[int, Action]) -> tuple[float, list[int]]:
        """The value of a `policy` at the start, and the slots that it reaches. An unknown outcome is the worst."""
        histories, rewards, edges = list(self.starts), [], [(0, 0, 0.0)]
        numbers = {history: number for number, history in enumerate(histories)}
        for number, history in enumerate(histories):  # It grows meanwhile.
            action = policy.get(history[-1], ())
            key = next(((end, action) for end in _ends(history) if (end, action) in self.outcomes), None)
            if key is None or (key[0] != history and len(self.outcomes[key]) > 1):
                rewards.append(self.worst)
                continue
            visits = self.outcomes[key].total()
            rewards.append(self.rewards[key] / visits)
            for after, count in self.outcomes[key].items():
                if after is not None:
                    longer = _extended(history, action, after)
                    if numbers.setdefault(longer, len(histories)) == len(histories):
                        histories.append(longer)
                    edges.append((number, numbers[longer], self.discount * count / visits))
        self.work += len(histories)
        (sources, targets, chances), values = map(np.array, zip(*edges, strict=True)), np.zeros(len(histories))
        earned = np.array(rewards)
        for _ in range(_SWEEPS):
            values = earned + np.bincount(sources, chances * values[targets], len(values))
        value = values[: len(self.starts)] @ list(self.starts.values()) / max(self.starts.total(), 1)
        return float(value), list(dict.fromkeys(history[-1] for history in histories))


def _ends(history: History) -> list[History]:
    """The longest first."""
    steps, slot = history
    return [(steps[start:], slot) for start in range(len(steps) + 1)]


def _extended(history: History, action: Action, after: int) -> History:
    """A step that changes nothing in sight is not worth remembering."""
    steps, slot = history
    return history if after == slot else ((*steps, (slot, action))[-_REMEMBERED_STEPS:], after)
