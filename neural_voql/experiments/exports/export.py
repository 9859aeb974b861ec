"""`export`: a VOQL policy, from the environment's observation to its action, as one ONNX file."""

import logging
import warnings
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.agents.protocol import Agent
from neural_voql.agents.voql.episodic.agent import EpisodicVOQL
from neural_voql.agents.voql.loops import cost_of_a_repeat
from neural_voql.agents.voql.stationary import StationaryVOQL
from neural_voql.devices import HOST, working_on
from neural_voql.errors import UsageError
from neural_voql.experiments.exports.guesses import guess_of
from neural_voql.experiments.exports.ports import ActionPorts, ObservationPorts, TensorSpec
from neural_voql.imports import extra
from neural_voql.runs.files import write_output
from neural_voql.runs.folder import load


@dataclass(frozen=True)
class Export:
    path: Path
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]

    def __str__(self) -> str:
        ports = [f"  in   {port}" for port in self.inputs] + [f"  out  {port}" for port in self.outputs]
        return "\n".join([f"The policy is in {self.path}", *ports])


class _Policy(nn.Module):
    """It has an input for a mask, for the step or for the actions `taken` only if the agent's own policy uses that."""

    def __init__(self, agent: StationaryVOQL | EpisodicVOQL) -> None:
        super().__init__()
        self.encode, self.choose = ObservationPorts(agent.preprocessor.encode), ActionPorts(agent.preprocessor.actions)
        self.ports, self.discount = list(self.encode.ports), agent.settings.discount
        if isinstance(agent, EpisodicVOQL):
            self.guesses = [guess_of(step.fits, agent.learner.scaler) for step in agent.learner.steps]
            self.ports.append(TensorSpec("step", (), np.dtype(np.int64)))
        else:
            self.guesses = [guess_of(agent.learner.oracle, agent.learner.replay.scaler)]
            if agent.learner.avoids_loops:
                self.ports.append(TensorSpec("taken", (agent.preprocessor.action_spec.columns,), np.dtype(np.int64)))
        key = agent.preprocessor.masks.key
        fields = [field.name.startswith(f"observation[{key!r}]") for field in agent.preprocessor.encode.fields]
        self.mask_ports = list(compress(self.encode.ports, fields)) if key else []
        """Those of the observation's parts that make up the mask."""
        if agent.mask_source:
            self.ports.append(self.choose.mask)

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        given = {port.name: tensor for port, tensor in zip(self.ports, inputs, strict=True)}
        raw = self.encode(inputs[: len(self.encode.ports)])
        values = self.guesses[0](raw)
        for h, guess in enumerate(self.guesses[1:], 1):
            values = torch.where(given["step"][:, None] % len(self.guesses) == h, guess(raw), values)
        if "taken" in given:
            values = values - given["taken"] * cost_of_a_repeat(values.amax(1, keepdim=True), self.discount)
        if "action_mask" in given:
            values = values.masked_fill(self.choose.forbidden(given["action_mask"]), -torch.inf)
        elif self.mask_ports:
            history = self.encode.obs_spec.history
            newest = [given[port.name].reshape(raw.shape[0], history, -1)[:, 0].long() for port in self.mask_ports]
            values = values.masked_fill(self.choose.forbidden(torch.cat(newest, dim=1)), -torch.inf)
        return self.choose(values)


def export(
    source: Agent | str | Path, out: str | Path | None = None, *, best: bool = False, trust: bool = False, **parts: Any
) -> Export:
    """Write the policy of `source`, an agent or a run folder, to `out`, which is by default its `policy.onnx`.

    `best`, `trust` and `parts` are as for `load`.
    """
    extra("onnxscript", "export")
    parts["device"] = "cpu"
    agent, home = (
        (load(source, best, trust=trust, **parts), source) if isinstance(source, str | Path) else (source, ".")
    )
    if not isinstance(agent, StationaryVOQL | EpisodicVOQL):
        raise UsageError(
            "PSRL has no policy network to export: it searches its model for each action. "
            "Use nv.load and agent.policy(), or train with --agent voql, which takes continuous actions too."
        )
    path = Path(out or Path(home, "policy.onnx")).expanduser()
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"The name of an ONNX file must end in .onnx, and {path} does not.")
    with working_on(HOST):
        policy = _Policy(agent.on_host()).eval()
        write_output(path, _serialised(policy))
    return Export(path, policy.ports, policy.choose.ports)


def _serialised(policy: _Policy) -> bytes:
    batch, disabled = torch.export.Dim("batch"), logging.root.manager.disable
    logging.disable(logging.WARNING)  # The exporter lists the optional packages that it did not find.
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                policy,
                ([port.example() for port in policy.ports],),
                input_names=[port.name for port in policy.ports],
                output_names=[port.name for port in policy.choose.ports],
                dynamic_shapes=([{0: batch}] * len(policy.ports),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UsageError(f"This network has an operation that torch cannot write as ONNX: {cause}") from error
    finally:
        logging.disable(disabled)
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold stack traces, with the paths of this machine.
    return program.model_proto.SerializeToString()
