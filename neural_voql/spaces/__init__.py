"""What an agent may know of an environment, and how its observations and actions are coded for a learner."""

from neural_voql.spaces.actions import Actions
from neural_voql.spaces.choices import Choices
from neural_voql.spaces.encoding import Encoder, checked_reward, reported
from neural_voql.spaces.form import Form, Grid
from neural_voql.spaces.points import Points, fingerprint
from neural_voql.spaces.scaling import Scaler
from neural_voql.spaces.senses import Senses, Sight, forbidden_at, masked
from neural_voql.spaces.task import Env, Task, single_spec

__all__ = [
    "Actions",
    "Choices",
    "Encoder",
    "Env",
    "Form",
    "Grid",
    "Points",
    "Scaler",
    "Senses",
    "Sight",
    "Task",
    "checked_reward",
    "fingerprint",
    "forbidden_at",
    "masked",
    "reported",
    "single_spec",
]
