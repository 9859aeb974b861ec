"""Solvers for a model of a task. They know nothing of where the model comes from."""

from neural_voql.planning.actor_critic import ActorCritic, Steps
from neural_voql.planning.model import Model
from neural_voql.planning.tabular import FiniteModel, value_iteration

__all__ = ["ActorCritic", "FiniteModel", "Model", "Steps", "value_iteration"]
