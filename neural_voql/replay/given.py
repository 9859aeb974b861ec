"""Which transitions an agent was given, and how much each counts."""

import numpy as np

from neural_voql.state import Stateful

_OWN_BOOST = 8.0


class Given(Stateful):
    """Each of the `spans` is the numbers of its first transition and of the one after its last, and their weight.

    A transition that the agent took itself has the weight 1.
    """

    saved = ("spans",)

    def __init__(self) -> None:
        self.spans: list[list[float]] = []

    def __len__(self) -> int:
        return sum(int(stop - first) for first, stop, _ in self.spans)

    @property
    def weight(self) -> float:
        """Of all of them together."""
        return sum((stop - first) * weight for first, stop, weight in self.spans)

    def note(self, first: int, stop: int, weight: float) -> None:
        if self.spans and self.spans[-1][1:] == [first, weight]:
            self.spans = [*self.spans[:-1], [self.spans[-1][0], stop, weight]]
        else:
            self.spans = [*self.spans, [first, stop, weight]]

    def weights(self, numbers: np.ndarray) -> np.ndarray:
        weights = np.ones(numbers.shape, np.float32)
        for first, stop, weight in self.spans:
            weights[(first <= numbers) & (numbers < stop)] = weight
        return weights

    def up_to(self, numbers: np.ndarray) -> np.ndarray:
        """How many of the transitions up to each of these, and with it, were given."""
        counts = ((numbers + 1 - first).clip(0, stop - first) for first, stop, _ in self.spans)
        return sum(counts, np.zeros_like(numbers))

    def draw(self, rng: np.random.Generator, oldest: int, stop: int, count: int) -> np.ndarray:
        """Numbers from `oldest` up to `stop`, each by its weight.

        The agent's own steps show where its policy errs, so each is drawn several times as often.
        """
        edges = np.array([oldest, *(end for span in self.spans for end in span[:2]), stop], np.int64).clip(min=oldest)
        shares = np.diff(edges) * self.weights(edges[:-1]).astype(float)
        shares[::2] *= _OWN_BOOST
        span = rng.choice(len(shares), count, p=shares / shares.sum())
        return rng.integers(edges[span], edges[span + 1])
