"""Batches of observations and actions as the environment defines them, with a tensor for each part."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from neural_voql.devices import torch_dtype
from neural_voql.errors import UsageError
from neural_voql.spaces import Actions, Encoder
from neural_voql.spaces.encoding import value_counts
from neural_voql.spaces.parts import MISFITS, assemble, is_one_hot, is_text, leaf_values, leaves


@dataclass(frozen=True)
class TensorSpec:
    """An input or an output. Its values have one more axis in front, for the batch."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, ('batch', *self.shape)))}]"

    def example(self) -> Tensor:
        """A batch of two, all zeros."""
        return torch.from_numpy(np.zeros((2, *self.shape), self.dtype))

    def checked(self, values: Any, device: torch.device) -> Tensor:
        """A batch of `values`, as a tensor of this dtype on the `device`."""
        if values is None:
            raise UsageError(f"This policy also needs {self}.")
        batch = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, self.dtype))
        if not batch.ndim or batch.shape[1:] != self.shape:
            raise UsageError(f"This policy takes a batch, {self}, and not the shape {tuple(batch.shape)}.")
        return batch.to(device, torch_dtype(self.dtype))


def _names(space: spaces.Space, kind: str) -> list[str]:
    """observation['a'][0] becomes observation.a.0."""
    names = [re.sub(r"\['?(.*?)'?\]", r".\1", name) for _, name in leaves(space, kind)]
    if "OneOf(" in repr(space) or len(set(names)) < len(names):
        raise UsageError(f"A module needs fixed, named parts, and the {kind} space {space} has none. Use a wrapper.")
    return names


class ObservationEncoder(nn.Module):
    """`Encoder`, on a batch. Text is hashed before it becomes a tensor."""

    options: Tensor
    dimensions: Tensor

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.space, self.fields, self.obs_spec, self.specs = encoder.space, encoder.fields, encoder.obs_spec, []
        history = (self.obs_spec.history,) if self.obs_spec.history > 1 else ()
        # For each column of a one-hot code: the number of its part that it reads, and the value that sets it.
        dimensions, options = np.zeros((2, self.obs_spec.frame_size), np.int64)
        for field, name in zip(self.fields, _names(encoder.space, "observation"), strict=True):
            flags = (field.columns.stop - field.columns.start,), np.dtype(np.uint8)
            shape, dtype = flags if is_text(field.space) else (field.space.shape, field.space.dtype)
            self.specs.append(TensorSpec(name, (*history, *shape), dtype))
            if is_one_hot(field.space):
                counts, starts = value_counts(field.space), np.ravel(field.space.start)
                dimensions[field.columns] = np.repeat(range(len(counts)), counts)
                options[field.columns] = np.concatenate(list(map(np.arange, starts, starts + counts, strict=True)))
        self.register_buffer("dimensions", torch.from_numpy(dimensions), persistent=False)
        self.register_buffer("options", torch.from_numpy(options), persistent=False)

    def parts(self, observation: Any) -> list[Tensor]:
        """Each part of a batch of observations, in the shape (n, history, values)."""
        try:
            values = leaf_values(self.space, observation)
        except MISFITS as error:
            raise UsageError(f"The batch of observations does not fit {self.space}: {error!r}.") from error
        parts = []
        for field, spec, value in zip(self.fields, self.specs, values, strict=True):
            is_raw_text = is_text(field.space) and not isinstance(value, Tensor)
            part = spec.checked(self._hashed(field, value) if is_raw_text else value, self.options.device)
            parts.append(part.reshape(part.shape[0], self.obs_spec.history, -1))
        return parts

    def forward(self, parts: list[Tensor]) -> Tensor:
        """From `parts` to inputs (n, size), in float64 and not yet standardised."""
        columns = [
            part.long()[..., self.dimensions[field.columns]] == self.options[field.columns]
            if is_one_hot(field.space)
            else part
            for field, part in zip(self.fields, parts, strict=True)
        ]
        return self.obs_spec.merged(torch.cat([part.double() for part in columns], dim=2)).double()

    def _hashed(self, field: Any, texts: Any) -> np.ndarray:
        texts = np.array(texts, object)
        frames = np.zeros((texts.size, self.obs_spec.frame_size), np.uint8)
        for text, frame in zip(texts.flat, frames, strict=True):
            try:
                field.write(text, frame)
            except ValueError as error:
                raise UsageError(f"The {field.name} {error}.") from error
        return frames[:, field.columns].reshape(*texts.shape, -1)


class ActionDecoder(nn.Module):
    """`Actions.decode` and `Actions.forbidden`, on a batch."""

    bounds: Tensor
    order: Tensor
    shares: Tensor
    flags: Tensor

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.space, self.sizes = actions.space, np.diff(actions.ends, prepend=0).tolist()
        found = zip(_names(actions.space, "action"), actions.leaves, strict=True)
        self.specs = [TensorSpec(name, leaf.shape or (), np.dtype(leaf.dtype)) for name, leaf in found]
        self.mask_spec = TensorSpec("action_mask", (sum(actions.shape),), np.dtype(np.int8))
        # For each column, the flags of a mask that it needs. For each flag, its place between the bounds.
        flags = np.arange(sum(actions.shape))[:, None]
        if actions.joint:
            flags = np.indices(actions.shape).reshape(len(actions.shape), -1).T + np.cumsum([0, *actions.shape[:-1]])
        shares = [option / max(count - 1, 1) for count in actions.shape for option in range(count)]
        tables = {
            "flags": flags,
            "shares": np.array(shares, float),
            "bounds": np.stack([actions.low, actions.high]),
            "order": np.argsort(np.argsort(~actions.discrete, kind="stable")),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table), persistent=False)

    def forbidden(self, mask: Tensor) -> Tensor:
        """From a `mask` (n, flags) to the columns (n, columns) that it rules out."""
        mask = mask.long()
        if isinstance(self.space, spaces.MultiBinary) and mask.shape[1] < len(self.shares):  # Gymnasium's own code.
            mask = torch.stack([mask != 1, mask != 0], dim=2).flatten(1).long()
        return mask[:, self.flags].amin(2) == 0

    def forward(self, columns: list[Tensor], continuous: Tensor | None) -> Any:
        """The actions, from each group's `columns` (n,) and the `continuous` part (n, dimensions)."""
        shares = [self.shares[self.flags[column]] for column in columns]
        shares += [] if continuous is None else [(continuous.double() + 1) / 2]
        share, low, high = torch.cat(shares, dim=1)[:, self.order], self.bounds[0], self.bounds[1]
        numbers = (low * (1 - share) + high * share).maximum(low).minimum(high)
        parts = (
            (part if spec.dtype.kind == "f" else part.round()).reshape(-1, *spec.shape).to(torch_dtype(spec.dtype))
            for spec, part in zip(self.specs, numbers.split(self.sizes, dim=1), strict=True)
        )
        return assemble(self.space, parts)
