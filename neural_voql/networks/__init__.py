"""Networks: modules that map a batch of encoded observations to feature vectors."""

from neural_voql.networks.cnn import cnn
from neural_voql.networks.factories import TRUNKS, Factory, build, grids_read_by, linear
from neural_voql.networks.mlp import mlp, smooth_mlp

__all__ = ["TRUNKS", "Factory", "build", "cnn", "grids_read_by", "linear", "mlp", "smooth_mlp"]
