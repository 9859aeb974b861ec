"""Finds the best action at a state, for any function of states and actions."""

from neural_voql.maximisers.actor import Actor
from neural_voql.maximisers.enumeration import Enumeration
from neural_voql.maximisers.protocol import Candidates, Maximiser, Objective, Proposer

__all__ = ["Actor", "Candidates", "Enumeration", "Maximiser", "Objective", "Proposer"]
