"""What an agent may know of an environment, and how observations become network inputs."""

from neural_voql.spaces.encoding import Encoder, checked_reward
from neural_voql.spaces.points import Points, fingerprint
from neural_voql.spaces.scaling import Scaler
from neural_voql.spaces.task import Task

__all__ = ["Encoder", "Points", "Scaler", "Task", "checked_reward", "fingerprint"]
