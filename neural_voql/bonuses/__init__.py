"""Bonuses: how wrong can the fit be here?"""

import copy
from collections.abc import Callable
from weakref import WeakValueDictionary

from neural_voql.bonuses.bisection import BisectedWidth, largest_gap
from neural_voql.bonuses.kernel import KernelWidth
from neural_voql.bonuses.neural import NetworkRegression
from neural_voql.bonuses.none import NoBonus
from neural_voql.bonuses.protocol import Bonus, Layout, Sampler, carries_on, is_differentiable
from neural_voql.bonuses.ridge import Elliptical, Ensemble
from neural_voql.bonuses.sensitivity import Sensitivity
from neural_voql.errors import UsageError
from neural_voql.imports import resolve

__all__ = [
    "BONUSES",
    "BisectedWidth",
    "Bonus",
    "Elliptical",
    "Ensemble",
    "KernelWidth",
    "Layout",
    "NetworkRegression",
    "NoBonus",
    "Sampler",
    "Sensitivity",
    "carries_on",
    "is_differentiable",
    "largest_gap",
    "make_bonus",
]

BONUSES: dict[str, Callable[[], Bonus]] = {
    "auto": Ensemble,
    "ensemble": Ensemble,
    "ensemble-fixed": lambda: Ensemble(fixed=True),
    "elliptical": Elliptical,
    "sensitivity": Sensitivity,
    "sensitivity-kernel": lambda: Sensitivity(KernelWidth(), cap=1024),
    "sensitivity-lazy": lambda: Sensitivity(lazy=True),
    "none": NoBonus,
}

_in_use: WeakValueDictionary[int, Bonus] = WeakValueDictionary()


def make_bonus(choice: object, lazy: bool = False) -> Bonus:
    """A bonus from a name, from a class or function that makes one, or the bonus itself.

    An object that has been handed out before is copied, so that two agents never pour their data into one bonus.
    `lazy` says that the caller can refit only when a subsample changes.
    """
    found = resolve("bonus", choice, BONUSES) if isinstance(choice, str) else choice
    if isinstance(found, type) or (callable(found) and not isinstance(found, Bonus)):
        found = found()
    if not isinstance(found, Bonus):
        missing = [name for name in vars(Bonus) if not name.startswith("_") and not hasattr(found, name)]
        raise UsageError(f"The bonus {choice!r} lacks the methods {', '.join(missing)}. See neural_voql.bonuses.Bonus.")
    if isinstance(found, Sensitivity) and found.lazy and not lazy:
        raise UsageError("A lazy bonus skips the refit before an episode, so it needs VOQL with a horizon. Set one.")
    if id(found) in _in_use:
        found = copy.deepcopy(found)
    _in_use[id(found)] = found
    return found
