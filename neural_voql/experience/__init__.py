"""Stored transitions, and the batches that are drawn from them."""

from neural_voql.experience.batch import Pairs, Segments, Transitions
from neural_voql.experience.store import Experience

__all__ = ["Experience", "Pairs", "Segments", "Transitions"]
