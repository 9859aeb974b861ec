"""A transformer that reads the retrieved neighbours, as in REGENT (Sridhar et al., 2025)."""

import torch
from torch import Tensor, nn

NEIGHBOURS = 4
_WIDTH = 32


class NeighbourReader(nn.Module):
    """Its input is the observation followed by each neighbour's description.

    The observation's token, made from the trunk's features, attends to one token for each neighbour. The result is
    set beside those features. Tokens have no position: a neighbour's description includes its distance.
    """

    def __init__(self, trunk: nn.Module, size: int, features: int, description: int) -> None:
        super().__init__()
        self.trunk, self.size = trunk, size
        self.query, self.neighbour = nn.Linear(features, _WIDTH), nn.Linear(description, _WIDTH)
        self.attention = nn.TransformerEncoderLayer(_WIDTH, 2, 2 * _WIDTH, dropout=0, batch_first=True)

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.trunk(inputs[:, : self.size].contiguous())
        neighbours = self.neighbour(inputs[:, self.size :].unflatten(1, (NEIGHBOURS, -1)))
        tokens = torch.cat([self.query(features)[:, None], neighbours], dim=1)
        return torch.cat([features, self.attention(tokens)[:, 0]], dim=1)
