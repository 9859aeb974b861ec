"""How VOQL trains on vectors, and on pictures."""

from dataclasses import dataclass, replace

from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.regression import Training
from neural_voql.spaces import Form


@dataclass(frozen=True)
class Recipe:
    learning_rate: float
    weight_decay: float
    trace: float
    """These three are what `auto` stands for in the settings of the same names."""
    momentum: float
    full_rate_fits: int
    least_share: float
    importance: tuple[float, ...]
    """How hard each of `OUTPUTS` pulls on the shared features."""
    large_bonus: bool

    def training(self, batch_size: int) -> Training:
        pace = self.momentum, self.full_rate_fits, self.least_share
        return Training(self.learning_rate, self.weight_decay, batch_size, True, *pace, averaged=100)


VECTORS = Recipe(
    learning_rate=6e-3,
    weight_decay=0.01,
    trace=0.95,
    momentum=0.8,
    full_rate_fits=200,
    least_share=1 / 6,
    importance=(1.0, 0.005, 0.002, 0.002, 0.1, 0.1, 0.15),
    large_bonus=False,
)
# A picture's features have to be learned first, and its bonuses stay large beside the values. So it gets gentler
# steps, shorter targets, and more say for f₁, which then decides most actions.
PICTURES = Recipe(
    learning_rate=4e-3,
    weight_decay=0.03,
    trace=0.9,
    momentum=0.7,
    full_rate_fits=400,
    least_share=1 / 4,
    importance=(1.0, 0.015, 0.005, 0.005, 0.05, 0.15, 0.15),
    large_bonus=True,
)


def recipe(settings: VOQLSettings, form: Form) -> Recipe:
    given = {name: getattr(settings, name) for name in ("learning_rate", "weight_decay", "trace")}
    usual = PICTURES if form.images else VECTORS
    return replace(usual, **{name: value for name, value in given.items() if value != "auto"})
