"""Solvers for a model of a task. They know nothing of where the model comes from."""

from neural_voql.planning.fitted import FittedValues
from neural_voql.planning.model import Model
from neural_voql.planning.moves import Moves
from neural_voql.planning.tabular import FiniteModel, value_iteration

__all__ = ["FiniteModel", "FittedValues", "Model", "Moves", "value_iteration"]
