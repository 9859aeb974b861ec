"""The maximiser for actions that have no continuous part."""

import numpy as np
import torch
from torch import Tensor

from neural_voql.maximisers.protocol import Objective, Proposer
from neural_voql.spaces import Points
from neural_voql.state import Stateful


class Enumeration(Stateful):
    """One pass scores every column. With several groups, each is maximised alone, since their values add up."""

    def propose(self, states: Points) -> Tensor:
        return torch.empty(len(states), 1, 0)

    def explore(self, states: Points) -> Tensor:
        return self.propose(states)

    def improve(self, states: Points, forbidden: np.ndarray | None, objective: Objective) -> None:
        """It is exact already."""

    def snapshot(self) -> Proposer:
        return self.propose
