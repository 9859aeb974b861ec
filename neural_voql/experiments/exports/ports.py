"""The inputs and outputs of an exported policy: observations and actions as the environment defines them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from neural_voql.errors import UsageError
from neural_voql.spaces import Actions, Encoder
from neural_voql.spaces.encoding import value_counts
from neural_voql.spaces.parts import is_text, leaves


@dataclass(frozen=True)
class TensorSpec:
    """Its values have one more axis in front, for the batch."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, ('batch', *self.shape)))}]"

    def example(self) -> Tensor:
        return torch.from_numpy(np.zeros((2, *self.shape), self.dtype))


def _names(space: spaces.Space, kind: str) -> list[str]:
    """observation['a'][0] becomes observation.a.0."""
    names = [re.sub(r"\['?(.*?)'?\]", r".\1", name) for _, name in leaves(space, kind)]
    if "OneOf(" in repr(space) or len(set(names)) < len(names):
        raise UsageError(f"An ONNX graph has fixed, named ports, and the {kind} space {space} has none. Use a wrapper.")
    return names


class ObservationPorts:
    """`Encoder` and `ObservationSpec.merged`, on a batch of tensors. Text comes hashed, since ONNX cannot hash it."""

    def __init__(self, encoder: Encoder) -> None:
        self.fields, self.obs_spec, self.ports = encoder.fields, encoder.obs_spec, []
        history = (self.obs_spec.history,) if self.obs_spec.history > 1 else ()
        for field, name in zip(self.fields, _names(encoder.space, "observation"), strict=True):
            flags = (field.columns.stop - field.columns.start,), np.dtype(np.uint8)
            shape, dtype = flags if is_text(field.space) else (field.space.shape, field.space.dtype)
            self.ports.append(TensorSpec(name, (*history, *shape), dtype))

    def __call__(self, parts: list[Tensor]) -> Tensor:
        columns = [self._columns(field.space, part) for field, part in zip(self.fields, parts, strict=True)]
        frames = torch.cat(columns, dim=2)
        if not self.obs_spec.differences:
            return frames.flatten(1)
        changes = [frames[:, :-1] - frames[:, 1:]] if self.obs_spec.history > 1 else []
        return torch.cat([frames[:, :1], *changes], dim=1).flatten(1)

    def _columns(self, space: Any, part: Tensor) -> Tensor:
        values = part.double().reshape(part.shape[0], self.obs_spec.history, -1)
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return values
        counts = value_counts(space).tolist()
        options = [
            start + k for start, count in zip(np.ravel(space.start).tolist(), counts, strict=True) for k in range(count)
        ]
        dimensions = torch.tensor(np.repeat(range(len(counts)), counts))
        return (values.long()[..., dimensions] == torch.tensor(options)).double()


class ActionPorts:
    """`ActionSpec.best` and `Actions.decode`, as tables with a row for each column."""

    def __init__(self, actions: Actions) -> None:
        self.actions, action_spec = actions, actions.action_spec
        found = zip(_names(actions.space, "action"), actions.leaves, strict=True)
        self.ports = [TensorSpec(name, leaf.shape or (), np.dtype(leaf.dtype)) for name, leaf in found]
        self.mask = TensorSpec("action_mask", (sum(actions.shape),), np.dtype(np.int8))
        firsts = [group.start for group in action_spec.groups]
        rows = [
            [*firsts[:group], column, *firsts[group + 1 :]]
            for column, group in enumerate(action_spec.group_of.tolist())
        ]
        self.numbers = torch.tensor(np.array([actions.numbers(row) for row in rows]))

    def forbidden(self, mask: Tensor) -> Tensor:
        if not self.actions.joint:
            return mask.long() == 0
        flags = np.indices(self.actions.shape).reshape(len(self.actions.shape), -1).T + np.cumsum(
            [0, *self.actions.shape[:-1]]
        )
        return mask.long()[:, torch.tensor(flags)].amin(2) == 0

    def __call__(self, values: Tensor) -> tuple[Tensor, ...]:
        best = [group.start + values[:, group].argmax(1) for group in self.actions.action_spec.groups]
        if self.actions.joint:
            numbers = self.numbers[best[0]]
        else:
            numbers = torch.stack([self.numbers[:, dimension][column] for dimension, column in enumerate(best)], dim=1)
        parts = numbers.split(np.diff(self.actions.ends, prepend=0).tolist(), dim=1)
        return tuple(
            (part if port.dtype.kind == "f" else part.round()).reshape(-1, *port.shape).to(port.example().dtype)
            for port, part in zip(self.ports, parts, strict=True)
        )
