"""The constructors' keywords, `check_network` on an environment, dm_control's ids, and credentials in a grid."""

import inspect
import json
import os
import subprocess
import sys
from dataclasses import fields

import gymnasium as gym
import onnxruntime
import pytest
import torch
from optional import needs_modules
from toys import Faulty, Tiller, same_run, tanh_network, write_run

import neural_voql as nv
from neural_voql.agents import AGENTS, agent_class
from neural_voql.experiments.sweeps.jobs import plan
from neural_voql.runs.config import Config


@pytest.mark.parametrize("name", AGENTS)
def test_a_constructor_shows_every_setting(name):
    agent, specs = agent_class(name), fields(AGENTS[name][0])
    env, *keywords = inspect.signature(agent).parameters.values()
    assert env.name == "env"
    assert [(each.name, each.annotation, each.default) for each in keywords] == [
        (spec.name, spec.type, spec.default) for spec in specs
    ]
    assert all(f"    {spec.name}: {spec.metadata['help']}" in agent.__init__.__doc__ for spec in specs)
    assert "weighted: weight each transition" in agent.__init__.__doc__


def test_a_network_is_checked_on_the_shapes_of_an_environment():
    shapes = set()

    def noting(shape):
        shapes.add(shape)
        return tanh_network(shape)

    wide = gym.wrappers.TransformAction(gym.make("Pendulum-v1"), lambda push: push[:1], gym.spaces.Box(-1, 1, (2,)))
    nv.check_network(noting, wide)
    assert shapes == {(3,), (5,)}
    nv.check_network(tanh_network, env=Tiller(mixed=True))


def test_the_environment_itself_is_played_and_a_poor_network_still_fails():
    with pytest.raises(ZeroDivisionError):
        nv.check_network(tanh_network, Faulty(gym.make("CartPole-v1"), 100, lambda _: 1 / 0))
    with pytest.raises(AssertionError, match="must fit"):
        nv.check_network(lambda shape: torch.nn.Sequential(tanh_network(shape), torch.nn.Threshold(9, 0)), Tiller())
    with pytest.raises(nv.UsageError, match="Leave out"):
        nv.check_network(tanh_network, Tiller(), continuous=True)


def planned(out, keys):
    jobs = plan(["CartPole-v1"], {"env_arg.api_key": keys, "env_arg.size": [3]}, 1, {}, out)
    return {job.values["env_arg"]["api_key"]: job.folder for job in jobs}


def begin(folder, key):
    write_run(
        folder,
        [1],
        **Config.from_mapping(
            {"env": "CartPole-v1", "agent": "voql", "env_arg": {"api_key": key, "size": 3}}
        ).to_mapping(),
    )


def test_a_credential_names_no_folder_and_keeps_its_own(tmp_path):
    first = planned(tmp_path, ["sesame", "mellon"])
    assert [folder.parent.name for folder in first.values()] == [f"api_key=hidden-{k},size=3" for k in (1, 2)]
    begin(first["mellon"], "mellon")
    assert planned(tmp_path, ["sesame", "mellon"]) == first
    begin(first["sesame"], "sesame")
    again = planned(tmp_path, ["xyzzy", "mellon", "sesame"])
    assert again.items() > first.items() and "hidden-3" in str(again["xyzzy"])


def test_a_sweep_of_an_earlier_release_keeps_its_folders(tmp_path):
    begin(old := tmp_path / "CartPole-v1" / "api_key=sesame,size=3" / "seed-0", "sesame")
    assert planned(tmp_path, ["sesame"]) == {"sesame": old}


_COMMANDS = """
from neural_voql.cli import main
task = "train dm_control/cartpole-balance-v0 --num-envs 2 --warmup 32 --updates 1 --eval-episodes 0"
lines = [f"{task} --steps 40 --out run", "resume run --steps 80", f"{task} --steps 80 --out whole", "export run"]
assert [main(line.split()) for line in [*lines, "watch run --gif", "eval run --episodes 1 --json"]] == [0] * 4 + [2, 0]
"""


@needs_modules("shimmy", "dm_control")
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a screen")
def test_dm_control_without_a_screen(here):
    bare = {
        name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")
    }
    done = subprocess.run([sys.executable, "-c", _COMMANDS], env=bare, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "MUJOCO_GL=egl" in done.stderr and "GLFW" not in done.stderr and "Traceback" not in done.stderr
    assert same_run("run", "whole")
    result = json.loads(done.stdout.splitlines()[-1])
    assert (result["lengths"], result["cut"]) == ([1000], 0)
    policy = onnxruntime.InferenceSession("run/policy.onnx")
    seen = {"position": [0.1, 1.0, 0.05], "velocity": [0.2, -0.1]}
    (action,) = policy.run(
        None, {each.name: [value] for each, value in zip(policy.get_inputs(), seen.values(), strict=True)}
    )
    assert action[0] == pytest.approx(nv.load("run").policy()(seen), abs=1e-4)
