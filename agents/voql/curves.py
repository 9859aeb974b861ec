"""The numbers behind VOQL's TensorBoard curves."""

from neural_voql.agents.voql.backups import Backup
from neural_voql.agents.voql.equations import weight
from neural_voql.agents.voql.values import ESTIMATES, OUTPUTS, Values
from neural_voql.regression import at


def curves(values: Values, backup: Backup, alpha: float) -> dict[str, float]:
    """Averages over the rows of the latest fit, measured just before it."""
    problem = backup.regression
    losses = (problem.shares * (problem.targets - problem.fitted).square()).sum(0)
    estimates = values.peaks[problem.here].mean(0)
    b1, b2 = at(values.bonuses, problem.here, problem.actions).mean(0)
    weights = weight(backup.sigma, alpha) * backup.trust  # All that an observed reward is weighted by.
    tensors = {
        **{f"loss/{name}": losses[k] for k, name in enumerate(OUTPUTS) if problem.importance[k]},
        **{f"value/{name}": estimates[k] for k, name in enumerate(OUTPUTS[:ESTIMATES])},
        "bonus/b1": b1,
        "bonus/b2": b2,
        "weights/mean": weights.mean(),
        "weights/spread": weights.std(correction=0) / weights.mean(),
    }
    return {tag: float(value) for tag, value in tensors.items()}
