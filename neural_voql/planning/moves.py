"""Actions as a model reads them, and the search for the best one."""

from collections.abc import Callable

import torch
from torch import Tensor

from neural_voql.devices import to_device, to_numpy
from neural_voql.spaces import ActionSpec


class Moves:
    """A move is an action as a vector: each group's choice one-hot, and then the continuous part.

    The search tries each choice, and each continuous dimension at −1, 0 and 1, while the rest of the move stays as it
    was. So its cost grows with the sum of the dimensions' sizes. A continuous one goes to the top of the parabola
    through its three scores, which is exact where actions act linearly on a quadratic value and have a quadratic cost.
    """

    def __init__(self, action_spec: ActionSpec) -> None:
        self.action_spec, self.width = action_spec, action_spec.width
        axes, columns = torch.eye(self.width), action_spec.columns
        probes = [torch.zeros(1, self.width), axes[columns:], -axes[columns:]] if action_spec.continuous_dims else []
        self.changes = torch.cat([axes[:columns], *probes])
        self.kept = torch.zeros_like(self.changes)
        self.kept[:, :columns] = 1
        self.kept[:columns, :columns] = to_device(action_spec.group_of[:, None] != action_spec.group_of)

    def encode(self, actions: Tensor) -> Tensor:
        groups = len(self.action_spec.sizes)
        chosen = torch.zeros(len(actions), self.action_spec.columns).scatter_(1, actions[:, :groups].long(), 1)
        return torch.cat([chosen, actions[:, groups:].float()], dim=1)

    def decode(self, moves: Tensor) -> list[list[float]]:
        return [self.action_spec.best(move) + move[self.action_spec.columns :].tolist() for move in to_numpy(moves)]

    def first(self, count: int) -> Tensor:
        """Moves for a search to start from."""
        starts = [group.start for group in self.action_spec.groups] + [0] * self.action_spec.continuous_dims
        return self.encode(to_device([starts])).repeat(count, 1)

    def search(self, score: Callable[[Tensor], Tensor], moves: Tensor, forbidden: Tensor | None = None) -> Tensor:
        """Better moves. `score` maps candidates of the shape (n, k, width) to the shape (n, k)."""
        scores, columns = score(torch.addcmul(self.changes, moves[:, None], self.kept)), self.action_spec.columns
        if forbidden is not None:
            scores[:, :columns].masked_fill_(forbidden, -torch.inf)
        best = torch.zeros_like(moves)
        for group in self.action_spec.groups:
            best[:, group].scatter_(1, scores[:, group].argmax(1, keepdim=True), 1)
        if dims := self.action_spec.continuous_dims:
            middle, up, down = scores[:, columns:].split([1, dims, dims], dim=1)
            curvature = (2 * middle - up - down).clamp_(min=0)  # Where it is 0, the better end wins.
            best[:, columns:] = ((up - down) / (2 * curvature)).nan_to_num_().clamp_(-1, 1)
        return best
