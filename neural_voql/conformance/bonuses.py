"""The rules that a bonus has to keep."""

import copy

import numpy as np
import torch
from torch import Tensor

from neural_voql.bonuses import Bonus, Layout, is_differentiable, make_bonus
from neural_voql.conformance.trials import (
    ACTIONS,
    ROWS,
    SignTask,
    check_in_agent,
    has_gradient,
    quick,
    require,
    restored,
)
from neural_voql.spaces import Points
from neural_voql.state import normal


def check_bonus(bonus: object, size: int = 4, *, continuous: bool = False) -> None:
    """Check that a bonus keeps the rules, and raise `AssertionError` with the first that it breaks.

    Args:
        bonus: A name, a class, or an object, which is left as it is.
        size: The values in an observation.
        continuous: Whether an action is one more value of the input, so that the widths have a single column.
    """
    rng = np.random.default_rng(0)
    seen, far = Points.standard(normal(rng, ROWS, size) / 10), Points.standard(normal(rng, 32, size) / 2 + 4)
    layout, untried = Layout(size, ACTIONS, weightings=2), seen
    if continuous:
        layout, ends = Layout(size + 1, 1, weightings=2), torch.ones(ROWS, 1, 1)
        seen, untried, far = seen.with_actions(-ends), seen.with_actions(ends), far.with_actions(-ends[: len(far)])
    actions, weights = torch.zeros(ROWS, dtype=torch.int64), torch.tensor([4.0, 0.01]).expand(ROWS, 2)

    def fresh() -> Bonus:
        made = make_bonus(copy.deepcopy(bonus), lazy=True)
        made.start(layout, seed=1)
        return made

    def fed(made: Bonus) -> Tensor:
        made.add(seen, actions, weights)
        return made.width(seen)

    subject = fresh()
    prior = subject.width(seen)
    shape = ROWS, layout.weightings, layout.actions
    require(prior.shape == shape, f"widths must be (points, weightings, actions), not {prior.shape}")
    require(0.5 < prior.mean() < 2, "with no data, widths must be near 1")
    widths = fed(subject)
    require(bool((widths.isfinite() & (widths >= 0)).all()), "widths must be finite, and not negative")
    require(widths[:, 0, 0].mean() < 0.25, "widths must shrink where data gathers")
    require(widths[:, 0, 0].mean() < 0.5 * widths[:, 1, 0].mean(), "heavier weights must shrink widths further")
    require(subject.width(far).mean() > 0.5, "widths must stay wide far from the data")
    require(subject.width(untried)[:, 0, -1].mean() > 0.5, "widths must stay wide for an action that was never taken")
    if is_differentiable(subject):
        require(has_gradient(subject.width, seen), "it says that it is differentiable, so it needs a gradient")
    require(torch.equal(widths, subject.width(seen)), "asking for widths must not change them")
    require(torch.equal(widths, fed(fresh())), "the same seed must give the same widths")
    require(torch.equal(fed(restored(subject, fresh)), fed(subject)), "state_dict must hold all of its state")
    subject.clear()
    require(subject.width(seen).mean() > 0.5, "clear must forget the data")
    form = {"horizon": 1} if getattr(subject, "lazy", False) else {}
    check_in_agent(SignTask(size, int(continuous)), {"bonus": copy.deepcopy(bonus), **quick(form)})
