"""Stable-Baselines3 and SBX, with the settings that RL Baselines3 Zoo 2.9.2 has tuned for each task."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
from torch.nn import ReLU

Policy = Callable[..., Any]

_WIDE = {"policy_kwargs": {"net_arch": [256, 256]}}
_DQN_STEADY = _WIDE | {
    "budget": 100_000,
    "learning_rate": 6.3e-4,
    "batch_size": 128,
    "buffer_size": 50_000,
    "learning_starts": 0,
    "target_update_interval": 250,
    "train_freq": 4,
    "gradient_steps": -1,
    "exploration_fraction": 0.12,
    "exploration_final_eps": 0.1,
}
ZOO: dict[tuple[str, str], dict[str, Any]] = {
    ("PPO", "CartPole-v1"): {
        "budget": 100_000,
        "n_envs": 8,
        "n_steps": 32,
        "batch_size": 256,
        "gae_lambda": 0.8,
        "gamma": 0.98,
        "n_epochs": 20,
        "learning_rate": lambda remaining: 1e-3 * remaining,
        "clip_range": lambda remaining: 0.2 * remaining,
    },
    ("PPO", "Acrobot-v1"): {
        "budget": 1_000_000,
        "n_envs": 16,
        "normalize": True,
        "n_steps": 256,
        "gae_lambda": 0.94,
        "n_epochs": 4,
    },
    ("DQN", "Acrobot-v1"): _DQN_STEADY,
    ("DQN", "LunarLander-v3"): _DQN_STEADY,
    ("DQN", "MountainCar-v0"): _WIDE
    | {
        "budget": 120_000,
        "learning_rate": 4e-3,
        "batch_size": 128,
        "buffer_size": 10_000,
        "learning_starts": 1000,
        "gamma": 0.98,
        "target_update_interval": 600,
        "train_freq": 16,
        "gradient_steps": 8,
        "exploration_fraction": 0.2,
        "exploration_final_eps": 0.07,
    },
    ("PPO", "Pendulum-v1"): {
        "budget": 100_000,
        "n_envs": 4,
        "n_steps": 1024,
        "gamma": 0.9,
        "learning_rate": 1e-3,
        "use_sde": True,
        "sde_sample_freq": 4,
    },
}
_SCALED = {"budget": 1_000_000, "normalize": True}
ZOO |= {
    ("PPO", "MountainCar-v0"): _SCALED | {"n_envs": 16, "n_steps": 16, "gae_lambda": 0.98, "n_epochs": 4},
    ("PPO", "LunarLander-v3"): {"budget": 1_000_000, "n_envs": 16, "n_steps": 1024, "gae_lambda": 0.98}
    | {"gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01},
    ("A2C", "CartPole-v1"): {"budget": 500_000, "n_envs": 8},
    ("A2C", "Acrobot-v1"): _SCALED | {"budget": 500_000, "n_envs": 16},
    ("A2C", "MountainCar-v0"): _SCALED | {"n_envs": 16},
    ("A2C", "LunarLander-v3"): {"budget": 200_000, "n_envs": 8, "gamma": 0.995, "ent_coef": 1e-5}
    | {"learning_rate": lambda remaining: 8.3e-4 * remaining},
    ("DQN", "CartPole-v1"): _WIDE
    | {"budget": 50_000, "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000}
    | {"target_update_interval": 10, "train_freq": 256, "gradient_steps": 128}
    | {"exploration_fraction": 0.16, "exploration_final_eps": 0.04},
}

# The Zoo has these for version 4 of the tasks.
_GAIT = _SCALED | {"n_steps": 512, "batch_size": 32, "n_epochs": 20, "clip_range": 0.1}
_GAIT_NETWORK = {
    "policy_kwargs": {"log_std_init": -2, "ortho_init": False, "activation_fn": ReLU, "net_arch": [256] * 2}
}
ZOO |= {
    ("PPO", "HalfCheetah-v5"): _GAIT
    | _GAIT_NETWORK
    | {"batch_size": 64, "gamma": 0.98, "learning_rate": 2.0633e-5, "ent_coef": 4.01762e-4}
    | {"gae_lambda": 0.92, "max_grad_norm": 0.8, "vf_coef": 0.58096},
    ("PPO", "Hopper-v5"): _GAIT
    | _GAIT_NETWORK
    | {"gamma": 0.999, "learning_rate": 9.80828e-5, "ent_coef": 2.29519e-3, "clip_range": 0.2, "n_epochs": 5}
    | {"gae_lambda": 0.99, "max_grad_norm": 0.7, "vf_coef": 0.835671},
    ("PPO", "Walker2d-v5"): _GAIT
    | {"learning_rate": 5.05041e-5, "ent_coef": 5.85045e-4, "max_grad_norm": 1, "vf_coef": 0.871923},
    ("PPO", "Ant-v5"): _SCALED,
}
_OFF_POLICY = {
    "LunarLanderContinuous-v3": {
        "budget": 500_000,
        "learning_rate": 7.3e-4,  # The Zoo lowers it linearly to 0, which is by under a tenth in the steps run here.
        "tau": 0.01,
        "learning_starts": 10_000,
        "policy_kwargs": {"net_arch": [400, 300]},
    },
    # The Zoo has no entry for these two. Its other MuJoCo entries are the library's defaults after 10,000 random steps,
    # which would only slow the peers here, so they get the defaults alone.
    "InvertedPendulum-v5": {"budget": 1_000_000},
    "Reacher-v5": {"budget": 1_000_000},
}
ZOO |= {(name, task): settings for name in ("SAC", "TQC") for task, settings in _OFF_POLICY.items()}


def import_peer(name: str) -> Any:
    """The class of a name like "PPO" or "SBX DQN", with what it would import later, so that no import is timed."""
    import stable_baselines3
    import torch

    torch.optim.Adam([torch.zeros(1, requires_grad=True)])
    if name.startswith("SBX"):
        import sbx

        return getattr(sbx, name.split()[1])
    if name == "RecurrentPPO":
        import sb3_contrib

        return sb3_contrib.RecurrentPPO
    return getattr(stable_baselines3, name)


def train_peer(
    algorithm: Any,
    make_env: Callable[[], gym.Env],
    settings: dict[str, Any],
    seed: int,
    interval: int,
    check: Callable[[int, Callable[[], Policy]], bool],
) -> None:
    """Train, calling `check(steps, policy)` every `interval` steps until it returns true or the budget is spent."""
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    settings = dict(settings)
    budget, normalize = settings.pop("budget"), settings.pop("normalize", False)
    envs: Any = DummyVecEnv([make_env] * settings.pop("n_envs", 1))
    if normalize:
        envs = VecNormalize(envs, gamma=settings.get("gamma", 0.99))
    if algorithm.__module__.startswith("sbx") and settings.get("gradient_steps") == -1:
        settings["gradient_steps"] = settings["train_freq"]
    model = algorithm(settings.pop("policy", "MlpPolicy"), envs, seed=seed, device="cpu", **settings)

    def new_policy() -> Policy:
        state = None

        def act(observation: Any, info: Any = None) -> Any:
            nonlocal state
            seen = envs.normalize_obs(observation) if normalize else observation
            action, state = model.predict(seen, state, deterministic=True)
            return action[()]

        return act

    class Checks(BaseCallback):
        due = interval

        def _on_step(self) -> bool:
            if self.num_timesteps < self.due:
                return True
            self.due += interval
            return not check(self.due - interval, new_policy)

    model.learn(budget, callback=Checks())
