"""What an agent remembers of an episode: the recurrent network, its stored states, and how it is trained."""

from neural_voql.recurrence.encoder import SUMMARY, HistoryEncoder
from neural_voql.recurrence.fit import RecurrentFit
from neural_voql.recurrence.replay import RecurrentReplay, Unrolled

__all__ = ["SUMMARY", "HistoryEncoder", "RecurrentFit", "RecurrentReplay", "Unrolled"]
