"""Weighted ridge regression, solved exactly."""

import torch
from torch import Tensor


def ridge(features: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """For each output j, the θ with the least Σᵢ weights[i, j] · (features[i] · θ − targets[i, j])² + |θ|².

    With weights of prior variance over noise variance, this is the mean of a Gaussian posterior.
    """
    design = features.double()
    weighted = design.T * weights.T[:, None]
    gram = weighted @ design + torch.eye(design.shape[1])
    return torch.linalg.solve(gram, weighted @ targets.T[:, :, None].double())[:, :, 0].T.float().contiguous()
