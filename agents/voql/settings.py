"""VOQL's settings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from neural_voql.agents.former_defaults import FORMER_DEFAULTS
from neural_voql.agents.settings import AgentSettings
from neural_voql.errors import UsageError, unknown
from neural_voql.settings import FloatOrAuto, setting

_STATIONARY = ("discount", "dither", "hold", "warmup", "refit_every", "trace", "prize", "reward_scale")
_REPLAY = ("caution", "hindsight")
_GRADIENTS = ("updates", "batch_size", "learning_rate", "weight_decay")
_EPISODIC = ("constants", "episodes", "delta", "return_bound", "action_features")
_TOLERATED = {name: FORMER_DEFAULTS[name] for name in ("discount", "dither", "bins", "trace")}


@dataclass(frozen=True, kw_only=True)
class VOQLSettings(AgentSettings):
    discount: FloatOrAuto = setting("auto", "gamma, the worth of a reward one step later", high=1, exclusive="high")
    optimism: float = setting(1.0, "multiplies every bonus", high=1e6)
    pessimism: float = setting(0.7, "with an actor, and costly terminations: the residuals taken off each estimate")
    prize: float = setting(30.0, "what is added to the bonus while all states are worth the same, in typical rewards")
    reward_scale: FloatOrAuto = setting("auto", "the size of a typical reward", exclusive="low")
    switch: float = setting(2.0, "act on f2 once f2 - f1 exceeds this multiple of its mean")
    dither: FloatOrAuto = setting("auto", "epsilon, the chance that a step starts a run of one random action", high=1)
    hold: int = setting(0, "action repeat: the mean steps that a training action is held for; 0 and 1 hold none")
    warmup: int = setting(256, "random actions before the first fit", low=1)
    refit_every: int = setting(32, "actions between fits", low=1)
    updates: int = setting(5, "gradient steps in each fit", low=1, high=1024)
    batch_size: int = setting(128, "transitions in each gradient step", low=16, high=2**16)
    learning_rate: FloatOrAuto = setting("auto", "AdamW's rate", exclusive="low")
    weight_decay: FloatOrAuto = setting("auto", "AdamW's decay")
    trace: FloatOrAuto = setting("auto", "the lambda of multi-step targets; 0 gives the paper's one-step ones", high=1)
    caution: FloatOrAuto = setting("auto", "with data: how far to be pessimistic and to keep near its actions", high=1)
    hindsight: float = setting(0.8, "in a goal task: the share of replay that aims at goals that were reached", high=1)
    bins: int = setting(
        0, "evenly spaced levels for each continuous dimension of an action; 0 keeps it continuous", high=1024
    )
    horizon: int = setting(0, "the paper's form, with one function for each of this many steps; 0 is off", high=1000)
    constants: str = setting("practical", "with a horizon: practical, or theory for the paper's Table 3")
    episodes: int = setting(0, "T, the number of episodes that the theory's constants are for")
    delta: float = setting(0.0, "the theory's chance of failure; 0 takes the largest allowed", high=1, exclusive="high")
    return_bound: float = setting(0.0, "with a horizon: the largest size of a return; 0 starts at 1 and lets it grow")
    action_features: bool = setting(False, "with a horizon and linear: row a of an observation is action a's features")

    def idle(self, horizon: int, network: object, continuous: bool) -> dict[str, str]:
        """Each setting that can have no effect, with the cause, in words that follow "has no effect".

        `network` is the one in use, and `continuous` says whether the action space has such a dimension.
        """
        stationary, no_bonus = not horizon, self.bonus == "none"
        other_bonus = [] if no_bonus else ["bonus"]  # To have none is always a choice.
        rules = [
            (horizon, [*_STATIONARY, *_REPLAY], "with a horizon"),
            (stationary, _EPISODIC, "without a horizon"),
            (self.constants == "practical", ["episodes", "delta"], "unless constants='theory'; the budget is steps"),
            (
                stationary and network == "table",
                ["trunk", "trace", "prize", "hindsight", *_GRADIENTS, *other_bonus],
                "on a table",
            ),
            (horizon and network == "linear", _GRADIENTS, "on the linear class, which a horizon solves exactly"),
            (not continuous, ["bins"], "without a continuous action"),
            (horizon or self.bins or not continuous, ["pessimism"], "without an actor"),
            (not self.weighted, ["pessimism"], "without the weights' variance"),
            (no_bonus, ["optimism", "prize", *["switch"] * stationary], "without a bonus"),
            (stationary and not self.optimism, ["prize", "switch", *other_bonus], "at an optimism of 0"),
            (self.discount == 0, ["trace"], "at a discount of 0"),
        ]
        return {name: cause for applies, names, cause in reversed(rules) if applies for name in names}

    def require_sense(self, idle: Mapping[str, str], named: Collection[str]) -> None:
        """Refuse a setting that is given although it is `idle`. `named` are the keywords that these came from.

        What earlier releases accepted by their manual is let through, for `describe` to name: a config.toml, which
        lists the settings of both forms, a former default, and `memories` for the table that `auto` had.
        """
        if self.bins == 1:
            raise UsageError("One level leaves no choice. Set bins to 2 or more, or to 0 for continuous actions.")
        if self.constants not in ("practical", "theory"):
            raise unknown("constants", self.constants, ("practical", "theory"))
        is_config = {"discount", *_EPISODIC} <= set(named)
        for name in self.given():
            former = getattr(self, name) in _TOLERATED.get(name, ()) or (name, self.network) == ("memories", "auto")
            if name in idle and not (is_config or former):
                raise UsageError(f"The setting {name} has no effect {idle[name]}.")


@dataclass(frozen=True, kw_only=True)
class FLSVISettings(VOQLSettings):
    """F-LSVI (Wang et al., 2020): f₁ alone, unweighted, with the sensitivity bonus."""

    bonus: object = setting("sensitivity", "")
    weighted: bool = setting(False, "")
    switch: float = setting(1e9, "")


@dataclass(frozen=True, kw_only=True)
class LSVIUCBSettings(FLSVISettings):
    """LSVI-UCB (Jin et al., 2020): the same with the linear class and its elliptical bonus."""

    network: object = setting("linear", "")
    bonus: object = setting("elliptical", "")
