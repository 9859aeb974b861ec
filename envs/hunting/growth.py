"""Growth functions: by what factor a bound has grown after some total time."""

import math
import pkgutil
from collections.abc import Callable

from neural_voql.errors import UsageError, unknown

_PERIOD = 100.0  # Ten episodes.
_LARGEST = 1e15  # The square of a state has to fit a float32.
GROWTHS: dict[str, Callable[[float], float]] = {
    "constant": lambda time: 1.0,
    "log": lambda time: 1 + math.log1p(time / _PERIOD),
    "sqrt": lambda time: math.sqrt(1 + time / _PERIOD),
    "linear": lambda time: 1 + time / _PERIOD,
}


class Growth:
    """From a name, `module:function`, or a function of the total time."""

    def __init__(self, setting: str, choice: str | Callable[[float], float]) -> None:
        self.setting = setting
        if callable(choice) or choice in GROWTHS:
            self.function = choice if callable(choice) else GROWTHS[choice]
        elif ":" not in str(choice):
            raise unknown(setting, choice, [*GROWTHS, "module:function"])
        else:
            self.function = pkgutil.resolve_name(choice)
        self(0.0)

    def __call__(self, time: float) -> float:
        try:
            factor = float(self.function(time))
        except ArithmeticError as error:
            raise UsageError(f"The {self.setting} failed at the time {time:g}: {error}. Use a slower one.") from error
        if not 1 / _LARGEST < factor < _LARGEST:
            raise UsageError(
                f"The {self.setting} is {factor} at the time {time:g}. Keep it above 0 and below {_LARGEST:g}."
            )
        return factor
