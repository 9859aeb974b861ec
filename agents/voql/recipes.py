"""How VOQL trains on vectors, and on pictures."""

from dataclasses import dataclass, replace

from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.regression import Training
from neural_voql.spaces import Form


@dataclass(frozen=True)
class Recipe:
    training: Training
    trace: float
    importance: tuple[float, ...]
    """How hard each of `OUTPUTS` pulls on the shared features."""
    large_bonus: bool

    def settings(self) -> dict[str, float]:
        """Its numbers for the settings that can be `auto`."""
        training = self.training
        return {"learning_rate": training.learning_rate, "weight_decay": training.weight_decay, "trace": self.trace}


VECTORS = Recipe(
    Training(6e-3, weight_decay=0.01, rotates=True, momentum=0.8, full_rate_fits=200, least_share=1 / 6, averaged=100),
    trace=0.95,
    importance=(1.0, 0.005, 0.002, 0.002, 0.1, 0.1, 0.15),
    large_bonus=False,
)
# A picture's features have to be learned first, and its bonuses stay large beside the values. So it gets gentler
# steps, shorter targets, and more say for f₁, which then decides most actions.
PICTURES = Recipe(
    Training(4e-3, weight_decay=0.03, rotates=True, momentum=0.7, full_rate_fits=400, least_share=1 / 4, averaged=100),
    trace=0.9,
    importance=(1.0, 0.015, 0.005, 0.005, 0.05, 0.15, 0.15),
    large_bonus=True,
)


def recipe(settings: VOQLSettings, form: Form) -> Recipe:
    usual = PICTURES if form.images else VECTORS
    given = {name: getattr(settings, name) for name in (*usual.settings(), "batch_size")}
    given = {name: value for name, value in given.items() if value != "auto"}
    trace = given.pop("trace", usual.trace)
    return replace(usual, training=replace(usual.training, **given), trace=trace)
