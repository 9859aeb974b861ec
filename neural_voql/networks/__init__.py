"""Networks: modules that map a batch of encoded observations to feature vectors."""

from neural_voql.networks.factories import TRUNKS, Factory, build
from neural_voql.networks.mlp import mlp

__all__ = ["TRUNKS", "Factory", "build", "mlp"]
