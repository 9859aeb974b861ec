"""A replay buffer that keeps the remembered state at each transition (Kapturowski et al., 2019)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import to_device, to_numpy
from neural_voql.recurrence.encoder import SUMMARY, HistoryEncoder, View, in_full
from neural_voql.replay import ReplayBuffer, Segments
from neural_voql.replay.table import Table
from neural_voql.spaces import ObservationSpec, Points, Scaler

_SAMPLED = 4096


@dataclass(frozen=True)
class Unrolled(Segments):
    """Each of its `points` is an observation and a summary. The first are the transitions' own, in their order.

    The fields below have a row for each transition, and the first two carry the gradient of the encoder.
    """

    read: Tensor
    """`HistoryEncoder.read` of its observation."""
    summaries: Tensor
    changes: Tensor
    """What followed, as the encoder sees it."""


class RecurrentReplay(ReplayBuffer):
    """`remembered` has the cell's state at each row's observation. A segment is unrolled from the state of its first.

    States grow stale as the `encoder` learns. So each segment writes back those that it passes, and all are worked out
    again when the observations are standardised anew. They take up to half of the `storage`.
    """

    saved = (*ReplayBuffer.saved, "remembered")

    def __init__(
        self, encoder: HistoryEncoder, obs_spec: ObservationSpec, capacity: int, storage: float, yielded: int = 0
    ) -> None:
        state = np.dtype((np.float32, (encoder.state_size,)))
        capacity = min(capacity, max(int(storage * 2**29) // state.itemsize, 256))
        super().__init__(obs_spec, encoder.action_spec, capacity, storage, yielded + capacity * state.itemsize)
        self.encoder, self.remembered = encoder, Table(state=state)
        self.view: View = in_full

    def remember(self, state: np.ndarray) -> None:
        """Give the coming transition its state."""
        self.remembered.put(self.added % self.capacity, state=state)

    def summaries(self, rows: np.ndarray) -> Tensor:
        with torch.no_grad():
            return self.encoder.summary(to_device(self.remembered["state"][rows]))

    @property
    def input_spec(self) -> ObservationSpec:
        return self.obs_spec.with_summary(SUMMARY)

    def inputs(self, rows: np.ndarray) -> Points:
        return super().inputs(rows).with_summaries(self.summaries(rows))

    def restandardise(self, slack: float = 0.0) -> None:
        super().restandardise(slack)
        self.refresh()

    def refresh(self) -> None:
        """Scale the changes anew, and work out all the states."""
        rows, plain = self.rows_since(0), self.encoder.plain
        if len(plain):
            sample = self.in_chunks(rows[:: len(rows) // _SAMPLED + 1])
            changes = torch.cat([self._x("after", part)[:, plain] - self._x("here", part)[:, plain] for part in sample])
            scaler = Scaler(ObservationSpec(len(plain)))
            scaler.fit(to_numpy(torch.cat([changes, -changes])))
            self.encoder.gain.copy_(to_device(scaler.gain))
        self.remembered.put_all(np.array([len(rows) - 1]))  # Given rows come without states.
        with torch.no_grad():
            for part in self.in_chunks(rows):
                self._refresh(part)

    def segments(self, rng: np.random.Generator, length: int, count: int, newest: int) -> Unrolled:
        batch, encoder = super().segments(rng, length, count, newest), self.encoder
        x, here, after = self.view(batch.points), batch.here.flatten(), batch.after.flatten()
        plain, joined = x[:, encoder.plain], self.follows(batch.rows)
        joined[0] = False
        steps = encoder.steps(plain[after] - plain[here], batch.actions.flatten(0, 1))
        with torch.enable_grad():
            read = encoder.read(x)
            own, inputs = read.index_select(0, here), encoder.inputs(read.index_select(0, after), steps)
            states, reached = self._unrolled(batch.rows, joined, own, inputs)
            summaries = encoder.summary(states)
        self.remembered["state"][batch.rows.ravel()] = to_numpy(states)

        # A next observation is the following transition's own, except where a segment or an episode ends.
        ends = np.flatnonzero(~np.roll(joined, -1, axis=0))
        places = np.arange(joined.size) + count
        places[ends] = joined.size + np.arange(len(ends))
        seen = torch.cat([here, after[to_device(ends)]])
        with torch.no_grad():
            points = Points.standard(x[seen]).with_summaries(
                torch.cat([summaries, encoder.summary(reached[to_device(ends)])])
            )
        changed: dict[str, Any] = {
            "points": points,
            "forbidden": None if batch.forbidden is None else batch.forbidden[to_numpy(seen)],
            "here": torch.arange(joined.size).view(length, count),
            "after": to_device(places).view(length, count),
        }
        return Unrolled(**vars(batch) | changed, read=own, summaries=summaries, changes=steps[:, : plain.shape[1]])

    def _unrolled(self, rows: np.ndarray, joined: np.ndarray, read: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The states before and after each transition. Those that are `joined` to the one before carry on from it."""
        entries, starts = to_device(self.remembered["state"][rows.ravel()]), np.flatnonzero(self.rows["gap"][rows] == 0)
        if len(starts):
            first = self.encoder.first(read.index_select(0, to_device(starts)))
            entries = entries.index_copy(0, to_device(starts), first)
        before, after, count = [], [entries[: rows.shape[1]]], rows.shape[1]
        masks = to_device(joined[..., None])
        for whole, mask, entry, step in zip(
            map(np.all, joined), masks, entries.split(count), inputs.split(count), strict=True
        ):
            before.append(after[-1] if whole else after[-1].where(mask, entry))
            after.append(self.encoder.cell(step, before[-1]))
        return torch.cat(before), torch.cat(after[1:]).detach()

    def _refresh(self, rows: np.ndarray) -> None:
        """Work out the states of consecutive rows, all episodes at once. A row whose past is gone keeps its own."""
        encoder, states, follows, gaps = (
            self.encoder,
            self.remembered["state"],
            self.follows(rows),
            self.rows["gap"][rows],
        )
        x, earlier = self._x("here", rows), (rows - gaps * follows) % self.capacity
        read, changes = encoder.read(x), (x - self._x("here", earlier))[:, encoder.plain]
        inputs = encoder.inputs(read, encoder.steps(changes, to_device(self.rows["action"][earlier])))
        if len(starts := np.flatnonzero(gaps == 0)):
            states[rows[starts]] = to_numpy(encoder.first(read[to_device(starts)]))
        depths: list[int] = []
        for place, gap in enumerate((gaps * follows).tolist()):
            depths.append(0 if not gap else 1 if gap > place else depths[place - gap] + 1)
        levels = np.split(np.argsort(depths, kind="stable"), np.bincount(depths).cumsum()[:-1])
        for level in levels[1:]:
            states[rows[level]] = to_numpy(encoder.cell(inputs[to_device(level)], to_device(states[earlier[level]])))

    def _x(self, column: str, rows: np.ndarray) -> Tensor:
        return self.view(self.points(self.rows[column][rows]))
