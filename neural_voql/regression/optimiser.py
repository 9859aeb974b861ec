"""AdamW on one vector of parameters, taken for each layer in the axes along which its inputs vary."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from neural_voql.state import State, Stateful

_FEWEST_INPUTS, _WIDEST = 17, 256  # Narrower layers gain too little from it, and wider ones cost too much.
_FIRST_TURN, _LONGEST_WAIT = 4, 64  # The axes turn again when the steps have grown by half, or by this many.
_KEPT = 0.3  # What remains of the gathered gradients after a turn.
_LEAST_PACE = 1 / 16
_AVERAGE_RATE, _AVERAGED_SHARE = 0.15, 1 / 12
_TINY = 1e-30


@dataclass(frozen=True)
class Training:
    learning_rate: float
    weight_decay: float
    batch_size: int = 128
    rotates: bool = False
    """Whether to step in each layer's own axes, and slowly in layers that are too wide for that."""
    momentum: float = 0.9
    full_rate_fits: int = 400
    least_share: float = 0.25
    averaged: int = 1
    """A snapshot averages the last twelfth of all fits, up to this many, or the last 7 or so if that is more."""

    def share(self, fits: int) -> float:
        """Of the learning rate, at that fit. It depends on no budget, so a run can be extended."""
        return min(max((self.full_rate_fits / fits) ** 0.5, self.least_share), 1)

    def average_rate(self, fits: int) -> float:
        """The share of that fit in the moving average."""
        return max(min(_AVERAGE_RATE, 1 / min(_AVERAGED_SHARE * fits, self.averaged)), 1 / fits)


class Axes(Stateful):
    """Follows the eigenvectors of Σ Gᵀ G, for the gradients G of one layer, which have a column for each input."""

    saved = ("gram", "basis")

    def __init__(self, size: int) -> None:
        self.gram, self.basis = torch.zeros(size, size), torch.eye(size)

    def gather(self, gradient: Tensor) -> None:
        self.gram.addmm_(gradient.T, gradient)

    def turn(self) -> Tensor:
        """One step of subspace iteration. Returns the matrix that takes rows in the old coordinates to the new."""
        old, pulled = self.basis, self.gram @ self.basis / (self.gram.trace() + _TINY)
        self.basis = torch.linalg.qr(pulled.add_(old, alpha=1e-7)).Q.contiguous()
        self.gram *= _KEPT
        return old.T @ self.basis


class Optimiser(Stateful):
    """A layer's inputs are strongly correlated, and Adam scales each weight alone. In the eigenvectors of the
    gradients the weights are nearly independent, so the same steps go further (one-sided SOAP; Vyas et al., 2024).
    """

    saved = ("momentum", "energy", "steps", "count", "turns_at")

    def __init__(self, vector: Tensor, shapes: list[torch.Size], training: Training) -> None:
        """`vector` holds parameters of these shapes, one after another."""
        self.shapes, self.training = shapes, training
        self.momentum, self.energy, self.steps = torch.zeros_like(vector), torch.zeros_like(vector), torch.zeros(())
        self.count, self.turns_at = 0, _FIRST_TURN  # `steps` again, where reading it would wait for the device.
        self.axes = {
            index: Axes(shape[1:].numel())
            for index, shape in enumerate(shapes)
            if training.rotates and _FEWEST_INPUTS <= shape[1:].numel() <= _WIDEST and shape[0] <= _WIDEST
        }
        if training.rotates:
            self._change = torch.zeros_like(vector)
            self._changes = self._layers(self._change)
            self._paces = torch.cat([torch.full((shape.numel(),), _pace(shape[1:].numel())) for shape in shapes])

    def step(self, vector: Tensor, gradients: list[Tensor], share: float, decay: float) -> None:
        """With this share of the learning rate, and this weight decay."""
        rate, self.count = self.training.learning_rate * share, self.count + 1
        if not self.training.rotates:
            self._adamw(vector, gradients, rate, decay)
            return
        self._follow(gradients)
        for index, axes in self.axes.items():
            gradients[index] = gradients[index].flatten(1) @ axes.basis
        self._adamw(self._change.zero_(), gradients, rate, decay)
        for index, axes in self.axes.items():
            self._changes[index].copy_(self._changes[index] @ axes.basis.T)
        vector.add_(vector, alpha=-rate * decay).addcmul_(self._change, self._paces)

    def state_dict(self) -> State:
        return super().state_dict() | {"axes": [axes.state_dict() for axes in self.axes.values()]}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        for axes, stored in zip(self.axes.values(), state["axes"], strict=True):
            axes.load_state_dict(stored)

    def _follow(self, gradients: list[Tensor]) -> None:
        if self.count % 2 == 0:
            for index, axes in self.axes.items():
                axes.gather(gradients[index].flatten(1))
        if self.count >= self.turns_at:
            self.turns_at = self.count + min(self.count // 2, _LONGEST_WAIT)
            momenta, energies = self._layers(self.momentum), self._layers(self.energy)
            for index, axes in self.axes.items():
                turn = axes.turn()
                momenta[index].copy_(momenta[index] @ turn)
                energies[index].copy_(energies[index] @ turn.square())

    def _adamw(self, vector: Tensor, gradients: list[Tensor], rate: float, decay: float) -> None:
        # Building one of torch's optimisers would import a second's worth of the compiler.
        adamw(
            [vector],
            [torch.cat([gradient.flatten() for gradient in gradients])],
            [self.momentum],
            [self.energy],
            [],
            [self.steps],
            fused=True,
            amsgrad=False,
            beta1=self.training.momentum,
            beta2=0.99,
            lr=rate,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )

    def _layers(self, vector: Tensor) -> dict[int, Tensor]:
        """Views of the matrices that have axes."""
        parts = vector.split([shape.numel() for shape in self.shapes])
        return {index: parts[index].view(self.shapes[index][0], -1) for index in self.axes}


def _pace(inputs: int) -> float:
    """The share of the rate that a layer gets. Without axes, the steps of all its inputs' weights add up."""
    return min(max((_WIDEST / inputs) ** 2, _LEAST_PACE), 1)
