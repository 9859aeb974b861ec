"""VOQL's settings."""

from dataclasses import dataclass

from neural_voql.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class VOQLSettings(Settings):
    seed: int = setting(0, "seed of the agent and of its training episodes", high=2**63 - 1)
    network: object = setting("mlp", "mlp, linear, mcnn, transformer, or module:factory")
    trunk: object = setting("mlp", "the network inside mcnn and transformer")
    bonus: object = setting("ensemble", "ensemble, elliptical, sensitivity, sensitivity-kernel, none, or module:name")
    weighted: bool = setting(True, "weight each transition by its inverse variance")
    discount: float = setting(0.99, "the worth of a reward one step later", high=1, exclusive="high")
    optimism: float = setting(1.0, "multiplies every bonus", high=1e6)
    switch: float = setting(2.0, "act on f2 once f2 - f1 exceeds this multiple of its mean")
    dither: float = setting(0.05, "chance that a step starts a run of one random action", high=1)
    hold: int = setting(
        0, "steps that a training action is held for; 0 infers it, and gives 1 unless rewards are sparse"
    )
    warmup: int = setting(256, "random actions before the first fit", low=1)
    refit_every: int = setting(32, "actions between fits", low=1)
    updates: int = setting(10, "gradient steps in each fit", low=1, high=1024)
    batch_size: int = setting(64, "transitions in each gradient step", low=16, high=2**16)
    learning_rate: float = setting(3e-3, "AdamW's rate", exclusive="low")
    weight_decay: float = setting(0.05, "AdamW's decay")
    trace: float = setting(0.85, "the lambda of multi-step targets; 0 gives the paper's one-step targets", high=1)
    capacity: int = setting(500_000, "transitions stored; the oldest then make room", low=256)
    memories: int = setting(8192, "the most memories that mcnn and transformer keep", low=1)
