"""How the settings apply to vectors, and to pictures."""

from dataclasses import dataclass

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


def recipe(settings: VOQLSettings, form: Form) -> Recipe:
    """A picture's features have to be learned first, and its bonuses stay large beside the values.

    So it gets gentler steps, shorter targets, and more say for f₁, which then decides most actions.
    """
    rate, decay, size = settings.learning_rate, settings.weight_decay, settings.batch_size
    if any(grid.is_image for grid in form.grids):
        gentle = Training(rate * 2 / 3, decay * 3, size, rotates=True, momentum=0.7, averaged=100)
        return Recipe(gentle, settings.trace**2, (1.0, 0.015, 0.005, 0.005, 0.05, 0.15, 0.15), large_bonus=True)
    brisk = Training(rate, decay, size, rotates=True, momentum=0.8, full_rate_fits=200, least_share=1 / 6, averaged=100)
    return Recipe(brisk, settings.trace, (1.0, 0.005, 0.002, 0.002, 0.1, 0.1, 0.15), large_bonus=False)
