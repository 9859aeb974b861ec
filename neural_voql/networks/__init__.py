"""Networks: modules that map a batch of encoded observations to feature vectors."""

from neural_voql.networks.cells import recurrent
from neural_voql.networks.cnn import cnn
from neural_voql.networks.factories import TRUNKS, Factory, build, constant, grids_read_by, linear
from neural_voql.networks.items import items
from neural_voql.networks.mlp import mlp, smooth_mlp
from neural_voql.networks.named import by_name, reads_by_name

__all__ = [
    "TRUNKS",
    "Factory",
    "build",
    "by_name",
    "cnn",
    "constant",
    "grids_read_by",
    "items",
    "linear",
    "mlp",
    "reads_by_name",
    "recurrent",
    "smooth_mlp",
]
