"""Multi-step targets, for real and for imagined transitions."""

from torch import Tensor


def lambda_returns(rewards: Tensor, discounts: Tensor, values: Tensor, bonuses: Tensor, traces: Tensor) -> Tensor:
    """The targets r + γ · max f(x′), looking further ahead along the first axis (Peng's Q(λ)).

    `values[t]` is max f after step t, and `bonuses[t]` is what f adds to its fit at step t. `traces[t]` is how far
    step t's own return and bonus replace `values[t − 1]`. With traces of 0, these are one-step targets.
    """
    returns = rewards + discounts * values
    carried = discounts[:-1] * traces[1:]
    returns[:-1] += carried * (bonuses[1:] - values[:-1])
    steps, shares = returns.unbind(), carried.unbind()
    for t in reversed(range(len(shares))):
        steps[t].addcmul_(shares[t], steps[t + 1])
    return returns
