"""The quantities in the papers' theorems, computed from data."""

from neural_voql.theory.bounds import Difficulty, regret_bound, total_width_bound, wide_steps_bound
from neural_voql.theory.classes import FiniteClass, FunctionClass, LinearClass, OracleClass
from neural_voql.theory.confidence import ConfidenceSet, beta_star
from neural_voql.theory.discovery import discovered, reach
from neural_voql.theory.eluder import d_squared, eluder_estimate, generalised_eluder_dimension
from neural_voql.theory.regret import growth_exponent, minimax_rate, regret

__all__ = [
    "ConfidenceSet",
    "Difficulty",
    "FiniteClass",
    "FunctionClass",
    "LinearClass",
    "OracleClass",
    "beta_star",
    "d_squared",
    "discovered",
    "eluder_estimate",
    "generalised_eluder_dimension",
    "growth_exponent",
    "minimax_rate",
    "reach",
    "regret",
    "regret_bound",
    "total_width_bound",
    "wide_steps_bound",
]
