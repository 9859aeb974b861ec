"""What an agent may know of an environment, and how its observations and actions are coded for a learner."""

from neural_voql.spaces.action_spec import ActionSpec
from neural_voql.spaces.actions import Actions
from neural_voql.spaces.encoding import Encoder
from neural_voql.spaces.observation_spec import Grid, ObservationSpec
from neural_voql.spaces.points import Points, fingerprint
from neural_voql.spaces.preprocessor import EncodedObservation, Preprocessor, forbidden_at, masked, points_of
from neural_voql.spaces.scaling import Scaler
from neural_voql.spaces.task import Env, Task, single_spec
from neural_voql.spaces.values import checked_reward, reported

__all__ = [
    "ActionSpec",
    "Actions",
    "EncodedObservation",
    "Encoder",
    "Env",
    "Grid",
    "ObservationSpec",
    "Points",
    "Preprocessor",
    "Scaler",
    "Task",
    "checked_reward",
    "fingerprint",
    "forbidden_at",
    "masked",
    "points_of",
    "reported",
    "single_spec",
]
