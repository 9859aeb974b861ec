"""`export`: a VOQL policy, from the environment's observation to its action, as one ONNX file."""

import logging
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from neural_voql.agents.protocol import Agent
from neural_voql.agents.voql.module.policy import PolicyModule
from neural_voql.agents.voql.module.spaces import TensorSpec
from neural_voql.devices import HOST, working_on
from neural_voql.errors import UsageError
from neural_voql.imports import extra
from neural_voql.runs.files import write_output
from neural_voql.runs.folder import load
from neural_voql.spaces.parts import assemble, leaf_values


@dataclass(frozen=True)
class Export:
    """The `path` of an ONNX file, with its `inputs` and `outputs`."""

    path: Path
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]

    def __str__(self) -> str:
        lines = [f"  in   {spec}" for spec in self.inputs] + [f"  out  {spec}" for spec in self.outputs]
        return "\n".join([f"The policy is in {self.path}", *lines])


class _Flattened(nn.Module):
    """Takes a tensor for each of a policy's `inputs`, and gives one for each of its `outputs`."""

    def __init__(self, policy: PolicyModule) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        policy, parts = self.policy, len(self.policy.encode.specs)
        keywords = {spec.name: tensor for spec, tensor in zip(policy.inputs[parts:], inputs[parts:], strict=True)}
        found = policy(assemble(policy.encode.space, iter(inputs)), **keywords)
        actions, *state = found if policy.history else [found]
        return [*leaf_values(policy.decode.space, actions), *state]


def export(
    source: Agent | str | Path, out: str | Path | None = None, *, best: bool = False, trust: bool = False, **parts: Any
) -> Export:
    """Write a VOQL policy as an ONNX file. It needs the extra `export`.

    Args:
        source: An agent, or a run folder.
        out: The file. The default is `policy.onnx`, in the run folder or else the current one.
        best: As for `load`.
        trust: As for `load`.
        **parts: As for `load`.
    """
    extra("onnxscript", "export")
    parts["device"] = "cpu"
    agent, home = (
        (load(source, best, trust=trust, **parts), source) if isinstance(source, str | Path) else (source, ".")
    )
    policy = agent.module()
    assert isinstance(policy, PolicyModule)
    path = Path(out or Path(home, "policy.onnx")).expanduser()
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"The name of an ONNX file must end in .onnx, and {path} does not.")
    with working_on(HOST):
        write_output(path, _serialised(policy))
    return Export(path, policy.inputs, policy.outputs)


def _serialised(policy: PolicyModule) -> bytes:
    batch, disabled = torch.export.Dim("batch"), logging.root.manager.disable
    logging.disable(logging.WARNING)  # The exporter lists the optional packages that it did not find.
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                _Flattened(policy).eval(),
                ([spec.example() for spec in policy.inputs],),
                input_names=[spec.name for spec in policy.inputs],
                output_names=[spec.name for spec in policy.outputs],
                dynamic_shapes=([{0: batch}] * len(policy.inputs),),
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
