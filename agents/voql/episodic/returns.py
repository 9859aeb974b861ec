"""The paper assumes that a return lies in [0, 1]. This is the bound by which rewards are divided to get there."""

from neural_voql.errors import UsageError
from neural_voql.state import Stateful

_HEADROOM, _ROUNDING = 1.25, 1e-6


class ReturnRange(Stateful):
    """Returns lie between `floor` · `bound` and `bound`. A `stated` bound is kept; otherwise it grows from 1."""

    saved = ("bound", "floor")

    def __init__(self, stated: float, strict: bool) -> None:
        self.fixed, self.strict = bool(stated) or strict, strict
        self.bound, self.floor = stated or 1.0, 0.0

    def admit(self, reward: float, total: float, step: int) -> None:
        """Make room for a reward and for its episode's `total` so far, or refuse them."""
        size = max(abs(reward), abs(total))
        if reward < 0 and self.strict:
            raise UsageError(
                f"The reward at step {step} is {reward}, and the theory needs it to be 0 or more. Shift it."
            )
        if size > self.bound * (1 + _ROUNDING):
            if self.fixed:
                raise UsageError(
                    f"At step {step} a return has reached {size:.6g} in size. Raise return_bound from {self.bound}."
                )
            self.bound = _HEADROOM * size
        if reward < 0:
            self.floor = -1.0
