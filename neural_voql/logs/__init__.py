"""Episodes that someone else gathered: read, checked, and written to a replay buffer."""

from neural_voql.logs.checking import checked
from neural_voql.logs.log import Log
from neural_voql.logs.sources import episodes_of
from neural_voql.logs.stored import stored_log

__all__ = ["Log", "checked", "episodes_of", "stored_log"]
