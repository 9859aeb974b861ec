"""Weighted regression over a function class."""

from neural_voql.regression.embedding import Embedding
from neural_voql.regression.network import NetworkFit
from neural_voql.regression.optimiser import Training
from neural_voql.regression.oracle import NeuralOracle, Oracle, Predictor
from neural_voql.regression.problem import Regression, at

__all__ = ["Embedding", "NetworkFit", "NeuralOracle", "Oracle", "Predictor", "Regression", "Training", "at"]
