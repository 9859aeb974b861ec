"""Stored transitions, and the batches that are drawn from them."""

from neural_voql.replay.batch import Segments, Transitions
from neural_voql.replay.buffer import ReplayBuffer

__all__ = ["ReplayBuffer", "Segments", "Transitions"]
