"""Stores what an agent saw: frames in their own dtypes, their stacks, and action masks."""

from collections.abc import Callable
from operator import xor

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import to_device, to_numpy, torch_dtype
from neural_voql.replay.distinct_rows import DistinctRows
from neural_voql.spaces import EncodedObservation, ObservationSpec, Points, Scaler, fingerprint
from neural_voql.state import Stateful

_NO_MASK = -1
_SAMPLED_VALUES = 2**26


class ObservationStore(Stateful):
    """An observation's slot holds its key as an input, and the slots of its mask and of its frames. So a frame is
    stored once, however many transitions, histories and masks it is part of.
    """

    saved = ("links", "frames", "masks")

    def __init__(self, obs_spec: ObservationSpec, columns: int, room: int) -> None:
        self.obs_spec, self.columns = obs_spec, columns
        # Where images share a frame with wider numbers, the frame is stored as its images and then the others' bytes.
        self.narrow = np.zeros(obs_spec.frame_size, bool)
        for start, stop in obs_spec.byte_runs if obs_spec.frame_dtype.itemsize > 1 else ():
            self.narrow[start:stop] = True
        self.narrow_count = int(self.narrow.sum())
        self._unpacking = np.argsort(np.argsort(~self.narrow, kind="stable"))
        packed = self._packed(np.zeros(obs_spec.frame_size, obs_spec.frame_dtype))
        self.frames = DistinctRows(len(packed), packed.dtype, room + room // 4)  # The last frames need no copy of all.
        self.masks = DistinctRows(max(-(-columns // 8), 1), np.dtype(np.uint8))
        self.links = DistinctRows(2 + obs_spec.history, np.dtype(np.int64))

    def __len__(self) -> int:
        return len(self.links)

    def slot(self, encoded: EncodedObservation, step: int, lifetime: int) -> int:
        key, mask_key = self._keys(encoded)
        keys = [key] if len(encoded.frames) == 1 else map(fingerprint, encoded.frames)
        frames = [
            self.frames.slot(name, self._packed(frame), step, lifetime)
            for name, frame in zip(keys, encoded.frames, strict=True)
        ]
        mask = _NO_MASK
        if encoded.forbidden is not None:
            mask = self.masks.slot(mask_key, np.packbits(encoded.forbidden), step, lifetime)
        return self.links.slot(key ^ mask_key, np.array([key, mask, *frames]), step, lifetime)

    def slots(self, frames: np.ndarray, forbidden: np.ndarray | None, step: int, lifetime: int) -> np.ndarray:
        """The same for n observations: `frames` (n, history, frame size), and `forbidden` (n, columns)."""
        keys, flat = _fingerprints(self.obs_spec.merged(frames)), frames.reshape(-1, frames.shape[2])
        names = keys if self.obs_spec.history == 1 else _fingerprints(flat)
        places = self.frames.slots(names, self._packed(flat), step, lifetime).reshape(len(frames), -1)
        masks, mask_keys = np.full(len(frames), _NO_MASK), np.zeros(len(frames), np.int64)
        if forbidden is not None and (some := forbidden.any(1)).any():
            mask_keys[some] = _fingerprints(forbidden[some])
            masks[some] = self.masks.slots(mask_keys[some], np.packbits(forbidden[some], axis=1), step, lifetime)
        return self.links.slots(keys ^ mask_keys, np.column_stack([keys, masks, places]), step, lifetime)

    def finder(self) -> Callable[[EncodedObservation], int | None]:
        """Looks up the slot that an observation has now, whatever is stored later."""
        slots = {key: slot for slot, key in enumerate(self.links.table["key"].tolist())}
        return lambda encoded: slots.get(xor(*self._keys(encoded)))

    def points(self, slots: np.ndarray, scaler: Scaler) -> Points:
        return Points(self.inputs, slots, scaler, self.links.table["value"][slots, 0])

    def inputs(self, slots: np.ndarray) -> Tensor:
        return self.obs_spec.merged(self.stacks(slots))

    def stacks(self, slots: np.ndarray) -> Tensor:
        """Of the shape (slots, history, frame size)."""
        frames = self.frames.take(self.links.table["value"][slots, 2:])
        if self.narrow_count:
            images, others = frames.tensor_split([self.narrow_count], dim=2)
            others = others.clone(memory_format=torch.contiguous_format).view(torch_dtype(self.obs_spec.frame_dtype))
            frames = torch.cat([images.to(others.dtype), others], dim=2)[..., to_device(self._unpacking)]
        return frames

    def sample(self) -> np.ndarray:
        """All the inputs, or as many evenly spaced ones as are needed to measure their scale."""
        return to_numpy(self.inputs(np.arange(0, len(self), len(self) * self.obs_spec.size // _SAMPLED_VALUES + 1)))

    def forbidden(self, slots: np.ndarray) -> np.ndarray | None:
        """Of the shape (slots, columns), or None if no mask has ever ruled anything out."""
        if not len(self.masks):
            return None
        masks = self.links.table["value"][slots, 1]
        bits = self.masks.table["value"][masks] * (masks != _NO_MASK)[:, None]
        return np.unpackbits(bits, axis=1, count=self.columns).view(bool)

    def _keys(self, encoded: EncodedObservation) -> tuple[int, int]:
        """Of its input and of its mask."""
        mask_key = 0 if encoded.forbidden is None else fingerprint(encoded.forbidden)
        return fingerprint(self.obs_spec.merged(encoded.frames[None])[0]), mask_key

    def _packed(self, frame: np.ndarray) -> np.ndarray:
        if not self.narrow_count:
            return frame
        others = np.ascontiguousarray(frame[..., ~self.narrow]).view(np.uint8)
        return np.concatenate([frame[..., self.narrow].astype(np.uint8), others], axis=-1)


def _fingerprints(rows: np.ndarray) -> np.ndarray:
    return np.fromiter(map(fingerprint, np.ascontiguousarray(rows)), np.int64, len(rows))
