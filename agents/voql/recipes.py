"""How VOQL trains on vectors, and on pictures."""

from dataclasses import dataclass, replace

from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.agents.voql.values import Heads
from neural_voql.regression import Training
from neural_voql.spaces import ObservationSpec

_MEMORISED, _WIDE = 0.03, 64  # Past about so many values, a vector can tell every stored row apart.


@dataclass(frozen=True)
class Recipe:
    training: Training
    trace: float
    """The most that λ can be."""
    importance: Heads[float]
    """How hard each head pulls on the shared features."""
    floor: float
    """α, in the unit of the rewards."""
    prior: float
    """The least b₁ where there is no data, in that unit."""
    event_share: float
    """For those two, the unit is at least this share of a whole reward, however rare they are."""
    evidence: float
    """The weight that a bonus takes for one calm transition."""
    memorised: float = 0.0
    """The least share of the gap between the errors on new and on old rows that is put down to overfitting."""


VECTORS = Recipe(
    Training(6e-3, weight_decay=0.01, rotates=True, momentum=0.8, full_rate_fits=200, least_share=1 / 6, averaged=100),
    trace=0.95,
    importance=Heads(1.0, 0.005, 0.002, 0.002, noise=0.1, reward=0.1, reward_noise=0.15),
    floor=2.5,
    prior=1.8,
    event_share=0.0,
    evidence=50.0,
)
# A picture's features have to be learned first, and until then its rewards would pass for noise. So it gets gentler
# steps, shorter targets, a larger floor and bonus, and more say for f₁, which then decides most actions.
PICTURES = Recipe(
    Training(4e-3, weight_decay=0.03, rotates=True, momentum=0.7, full_rate_fits=400, least_share=1 / 4, averaged=100),
    trace=0.9,
    importance=Heads(1.0, 0.015, 0.005, 0.005, noise=0.05, reward=0.15, reward_noise=0.15),
    floor=1.5,
    prior=3.0,
    event_share=1.0,
    evidence=25.0,
)


def recipe(settings: VOQLSettings, obs_spec: ObservationSpec) -> Recipe:
    usual = PICTURES if obs_spec.images else VECTORS
    given = {name: getattr(settings, name) for name in ("learning_rate", "weight_decay", "batch_size")}
    training = replace(usual.training, **{name: value for name, value in given.items() if value != "auto"})
    unused = {} if settings.weighted else {"noise": 0.0, "reward_noise": 0.0}
    memorised = 0.0 if obs_spec.images else _MEMORISED / (1 + (_WIDE / obs_spec.size) ** 4)
    return replace(usual, training=training, memorised=memorised, importance=usual.importance._replace(**unused))
