"""Steps a history encoder along open episodes, whose owners keep what each carries."""

from dataclasses import replace

import numpy as np
import torch

from neural_voql.devices import to_device, to_numpy
from neural_voql.recurrence.encoder import HistoryEncoder, View, in_full
from neural_voql.spaces import EncodedObservation, Scaler, points_of

NOTHING = np.zeros(0, np.float32)
"""What an episode carries to its first observation."""


def recall(
    encoder: HistoryEncoder,
    scaler: Scaler,
    seen: list[EncodedObservation],
    carried: list[np.ndarray],
    view: View = in_full,
) -> tuple[list[EncodedObservation], np.ndarray]:
    """Each observation with its summary, and a row for each that `carry` completes. That begins with the state."""
    x, before = view(points_of(seen, scaler)), np.zeros((len(seen), encoder.carried_size), np.float32)
    for row, values in zip(before, carried, strict=True):
        row[: len(values)] = values
    with torch.no_grad():
        states = encoder(x, to_device(before))
        summaries, kept = to_numpy(encoder.summary(states)), to_numpy(encoder.kept(states, x))
    return [replace(encoded, summary=summary) for encoded, summary in zip(seen, summaries, strict=True)], kept


def carry(encoder: HistoryEncoder, kept: np.ndarray, action: list[float]) -> np.ndarray:
    """What goes on to the next observation, from a row of `recall` and the action that was taken."""
    return np.concatenate([kept, encoder.action_spec.vector(action), [1]], dtype=np.float32)
