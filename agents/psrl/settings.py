"""PSRL's settings."""

from dataclasses import dataclass

from neural_voql.agents.settings import AgentSettings
from neural_voql.settings import FloatOrAuto, setting


@dataclass(frozen=True, kw_only=True)
class PSRLSettings(AgentSettings):
    discount: float = setting(
        0.0, "the worth of a reward one step later; 0 infers it from the time limit", high=1, exclusive="high"
    )
    redraw: bool = setting(True, "refit and draw again within long episodes; false is the paper's rule")
    prize: float = setting(15.0, "the prior's room for unseen rewards, in typical rewards", high=1e6, exclusive="low")
    doubt: float = setting(0.7, "the least noise assumed in a reward, in typical rewards; it keeps exploration alive")
    caution: FloatOrAuto = setting("auto", "with data: how far to keep near its actions", high=1)
    hindsight: float = setting(0.5, "in a goal task: the share of steps that get goals that were reached", high=1)
    effort: float = setting(1.0, "multiplies the computation spent on fitting and solving", high=100, exclusive="low")
    warmup: int = setting(50, "random actions before the first fit", low=1)
    batch_size: int = setting(128, "transitions in each gradient step", low=16, high=2**16)
    learning_rate: float = setting(8e-3, "of the model's fit", exclusive="low")
    weight_decay: float = setting(0.05, "of the model's fit; noise in the observations adds to it")
