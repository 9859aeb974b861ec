"""A run's TensorBoard events: its curves, its row of the HParams tab, and its animation."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from neural_voql.runs.arguments import without_credentials
from neural_voql.runs.config import SETTING_NAMES
from neural_voql.runs.files import writing

_SHOWN_FIRST = ("env", "agent", "network", "bonus", "seed")
_CHANGING = ("steps", "target")  # The tab would keep showing what they were before a resume.
_RESULTS = ("return/evaluation", "return/best", "return/training", "run/steps")


class Board:
    """Carries on from `step`: TensorBoard drops what earlier files hold beyond it."""

    def __init__(self, folder: Path, step: int) -> None:
        self.folder = folder
        while any(folder.glob(f"events.out.tfevents.{int(time.time()):010}.*")):
            time.sleep(0.05)  # Files are read in the order of their names, which only the second makes certain.
        with writing(folder):
            self.writer = EventFileWriter(str(folder), max_queue_size=1000, flush_secs=5)
        self._add(step + 1 if step else 0, session_log=SessionLog(status=SessionLog.START))

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        self._add(step, summary={"value": [{"tag": tag, "simple_value": value} for tag, value in values.items()]})

    def settings(self, values: Mapping[str, Any], step: int) -> None:
        """TensorBoard takes its columns from any one run, so each declares those of every agent."""
        columns = [{"name": name, "differs": name in _SHOWN_FIRST} for name in SETTING_NAMES if name not in _CHANGING]
        results = [{"name": {"tag": tag}} for tag in _RESULTS]
        layout = metadata.create_summary_metadata(
            HParamsPluginData(experiment={"hparam_infos": columns, "metric_infos": results})
        )
        self._add(
            step,
            summary={"value": [{"tag": metadata.EXPERIMENT_TAG, "metadata": layout, "tensor": metadata.NULL_TENSOR}]},
        )
        values = {**values, "env_arg": without_credentials(values["env_arg"])}
        shown = {name: value if isinstance(value, int | float) else str(value) for name, value in values.items()}
        shown = {name: value for name, value in shown.items() if name not in _CHANGING}
        self._add(step, summary=hparams_pb(shown, trial_id=str(self.folder)))

    def animation(self, gif: bytes, step: int) -> None:
        image = Summary.Image(encoded_image_string=gif, colorspace=3)
        self._add(step, summary=Summary(value=[Summary.Value(tag="policy", image=image)]))

    def flush(self) -> None:
        with writing(self.folder):
            self.writer.flush()

    def close(self) -> None:
        with writing(self.folder):
            self.writer.close()

    def _add(self, step: int, **contents: Any) -> None:
        with writing(self.folder):
            self.writer.add_event(Event(wall_time=time.time(), step=step, **contents))
