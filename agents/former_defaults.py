"""The defaults of earlier releases, which their programs and their configs still name."""

from typing import Any

FORMER_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "trunk": ("mlp",),
    "discount": (0.99,),
    "dither": (0.05,),
    "trace": (0.85, 0.9, 0.95),
    "bins": (5,),
    "updates": (10,),
    "batch_size": (64,),
    "learning_rate": (3e-3, 4e-3, 6e-3),
    "weight_decay": (0.05, 0.03, 0.01),
}
