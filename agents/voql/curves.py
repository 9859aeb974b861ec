"""The numbers behind VOQL's TensorBoard curves."""

import numpy as np

from neural_voql.agents.voql.learner import Learner
from neural_voql.agents.voql.values import ESTIMATES, TAGS


def curves(learner: Learner) -> dict[str, float]:
    """Averages over the rows of the latest fit, measured just before it. Where there is a table, the values are its."""
    task, found, table, numbers = learner.calibration, learner.latest, learner.table, {}
    zero = task.terminal_value(task.horizon.steps)
    if found:
        for tag, pull, *terms in zip(
            TAGS, task.recipe.importance, found.fitted, found.targets, found.weights, strict=True
        ):
            fitted, targets, weights = terms
            if pull:
                numbers[f"loss/{tag}"] = (weights * (fitted - targets).square()).sum() / weights.sum().clamp(min=1e-30)
        weights = found.weights.mean * found.trust  # All that an observed reward is weighted by.
        numbers |= {f"value/{TAGS[k]}": found.here[..., k].mean() - zero for k in range(ESTIMATES)}
        numbers |= {"bonus/b1": found.bonuses[..., 0].mean(), "bonus/b2": found.bonuses[..., 1].mean()}
        numbers |= {"weights/mean": weights.mean(), "weights/spread": weights.std(correction=0) / weights.mean()}
    scalars = {tag: float(number) for tag, number in numbers.items()}
    if table and len(table.estimates):
        means = np.average(table.estimates, 0, weights=table.counts.pairs["visits"][: len(table.estimates)])
        zeros = [zero, *[task.terminal_value(task.horizon.longest)] * (ESTIMATES - 1)]
        scalars |= {f"value/{TAGS[k]}": float(means[k] - zeros[k]) for k in range(ESTIMATES)}
        scalars |= {"table/pairs": len(table.estimates), "table/prior_visits": table.prior_visits}
    return scalars | {f"inferred/{name}": number for name, number in task.inferred().items()}
