"""Learning from logs, from a controller and from goals. It makes its datasets first, and saves them through Minari.

A dataset's teacher is a VOQL run with the seed 0, stopped at the first evaluation that reaches a stated return.
"""

import os
import time
import warnings
from pathlib import Path

import gymnasium as gym
import harness
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

import neural_voql as nv

# The returns at which a teacher is half-trained and an expert, and the target for a run that starts from data.
TASKS = {
    "LunarLander-v3": (50, 250, 200),
    "Hopper-v5": (1000, 2500, 2500),
    "HalfCheetah-v5": (2500, 5000, 5000),
}
GOALS = {"PointMaze_Medium-v3": ("gymnasium_robotics", 50_000), "parking-v0": ("highway_env", 20_000)}
MOST_STEPS, CHECK, NOISE = 60_000, 1000, 0.1
STARTS = ("nothing", "controller", "random")


def noisy(policy, space, chance, rng):
    """A random action with this chance, or for a `Box` Gaussian noise of that many half-ranges."""

    def act(observation, info):
        action = policy(observation, info)
        if isinstance(space, gym.spaces.Discrete):
            return int(rng.integers(space.n)) if rng.random() < chance else action
        return (action + chance * rng.standard_normal(space.shape)).clip(space.low, space.high).astype(space.dtype)

    return act


def steps_of(policy, env, steps):
    episodes = []
    while sum(len(episode["rewards"]) for episode in episodes) < steps:
        episodes += nv.collect(policy, env, 1, seed=len(episodes))
    return episodes


def name(task, kind):
    return f"{task.partition('-')[0].lower()}/{kind}-v0"


def save(task, kind, episodes):
    buffers = [EpisodeBuffer(**episode, infos={}) for episode in episodes]
    with warnings.catch_warnings(action="ignore"):  # Of authors and links that are not given.
        minari.create_dataset_from_buffers(name(task, kind), buffers, env=task)


def make_datasets(task, steps):
    """Medium is the half-trained teacher with noise, and the controller its first 20 episodes."""
    env, other, (half, expert, _), rng = gym.make(task), gym.make(task), TASKS[task], np.random.default_rng(0)
    teacher, reached = nv.VOQL(env, seed=0), {}
    for kind, level in (("medium", half), ("expert", expert)):
        nv.train(teacher, env, MOST_STEPS, target=level, eval_env=other, eval_every=CHECK // 2, eval_episodes=3)
        reached[f"{kind} steps"] = teacher.steps
        if kind == "medium":
            episodes = steps_of(noisy(teacher.policy(), env.action_space, NOISE, rng), other, steps)
            save(task, "controller", episodes[:20])
        else:
            episodes = nv.collect(teacher, other, 10)
        save(task, kind, episodes)
    other.action_space.seed(0)
    save(task, "random", steps_of(lambda observation, info: other.action_space.sample(), other, 20_000))
    return reached


def mean_return(task, kind):
    return float(np.mean([episode.rewards.sum() for episode in minari.load_dataset(name(task, kind))]))


def load(task, kind, seed, steps=10**6):
    """D4RL's arrays of random numbers, in episodes of 1,000 steps."""
    env, rng = gym.make(task), np.random.default_rng(seed)
    arrays = {
        "observations": rng.normal(size=(steps, *env.observation_space.shape)),
        "actions": rng.uniform(-1, 1, (steps, *env.action_space.shape)),
        "rewards": rng.normal(size=steps),
        "terminals": np.arange(steps) % 1000 == 999,
    }
    agent, began = nv.VOQL(env, capacity=steps), time.process_time()
    agent.add_episodes(arrays)
    return {"seconds": time.process_time() - began}


def offline(task, kind, seed):
    env, began = gym.make(task), time.process_time()
    agent = nv.VOQL(env, seed=seed)
    agent.add_episodes(name(task, kind))
    agent.fit()
    seconds = time.process_time() - began
    return {"data": mean_return(task, kind), "return": nv.evaluate(agent, env, 10).mean, "seconds": seconds}


def online(task, kind, seed):
    """The steps to the target, and the lowest evaluation on the way."""
    env, returns = gym.make(task), []
    agent, target = nv.VOQL(env, seed=seed), TASKS[task][2]
    if kind != "nothing":
        agent.add_episodes(name(task, kind))
    nv.train(
        agent,
        env,
        MOST_STEPS,
        callbacks=lambda moment: moment.evaluation and returns.append(moment.evaluation.mean),
        eval_env=gym.make(task),
        target=target,
        eval_every=CHECK,
        eval_episodes=10,
    )
    data = None if kind == "nothing" else mean_return(task, kind)
    return {"data": data, "steps": agent.steps if returns[-1] >= target else None, "lowest": min(returns)}


def success_rate(agent, env, episodes=50):
    """The share of episodes that reach their goal at any step."""
    reached = 0
    for seed in range(episodes):
        policy, (observation, info), ended, success = agent.policy(), env.reset(seed=seed), False, False
        while not (ended or success):
            observation, _, terminated, truncated, info = env.step(policy(observation, info))
            ended, success = terminated or truncated, info.get("success", info.get("is_success"))
        reached += bool(success)
    return reached / episodes


def goals(task, kind, seed):
    """parking-v0 is cut at 100 steps, as the RL Zoo cuts it."""
    (module, steps), limit = GOALS[task], {"max_episode_steps": 100} if task == "parking-v0" else {}
    env = gym.make(f"{module}:{task}", **limit)
    agent = nv.VOQL(env, seed=seed, **{"hindsight": 0} if kind == "without" else {})
    nv.train(agent, env, steps)
    return {"success": success_rate(agent, env)}


def measure(part, **job):
    return {"data": make_datasets, "load": load, "offline": offline, "online": online, "goals": goals}[part](**job)


def main():
    parser = harness.parser(__doc__, "logs", parts=("load", "offline", "online", "goals"), tasks=[*TASKS, *GOALS])
    parser.add_argument("--size", type=int, default=100_000, help="steps in a medium dataset [100000]")
    options, tables = parser.parse_args(), []
    os.environ["MINARI_DATASETS_PATH"] = str(Path(options.out, "datasets").resolve())
    rows = {
        "load": (["Hopper-v5"], ("arrays",), ("seconds",)),
        "offline": (TASKS, ("medium", "expert"), ("data", "return", "seconds")),
        "online": (TASKS, STARTS, ("data", "steps", "lowest")),
        "goals": (GOALS, ("with", "without"), ("success",)),
    }
    if set(options.parts) - {"load", "goals"}:
        jobs = [{"part": "data", "task": task, "steps": options.size} for task in options.tasks if task in TASKS]
        harness.run_all(measure, jobs, options)
    for part in options.parts:
        tasks, kinds, figures = rows[part]
        cases = [{"task": task, "kind": kind} for task in options.tasks if task in tasks for kind in kinds]
        jobs = [{"part": part, **case, "seed": seed} for case in cases for seed in harness.seeds(options, 5)]
        records = harness.run_all(measure, jobs, options)
        lines = [
            [*case.values(), *(harness.every(harness.select(records, **case), figure) for figure in figures)]
            for case in cases
        ]
        tables.append(harness.table(part, ["task", "kind", *figures], lines))
    harness.publish(tables, options)


if __name__ == "__main__":
    main()
