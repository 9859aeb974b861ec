"""Regret in the hunting game, one factor at a time, beside the paper's bounds. docs/hunting.md has the method."""

import argparse
import statistics
import time
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from harness import Record, arguments, draw, every, median, number, publish, run_all, seeds, table
from peers import import_peer, train_peer

import neural_voql as nv
from neural_voql import theory
from neural_voql.envs.hunting.rules import REWARD_NOISE
from neural_voql.experiments.reports.plots import Line, Panel

GAMES = {
    "default": {},
    **{f"{growth} growth": {"state_growth": growth} for growth in ("log", "sqrt", "linear")},
    "heavy tails": {"tails": "heavy"},
    "complexity 12": {"complexity": 12},
    "interval 1": {"interval": 1.0},
    "interval 0.25": {"interval": 0.25},
}
EPISODES, FACTOR_EPISODES, FACTOR_EFFORT = 200, 100, 0.4
DQN_GRID = [
    {"learning_rate": rate, "exploration_fraction": share, "gamma": 0.9}
    for rate in (1e-3, 4e-3)
    for share in (0.03, 0.2)
]
DQN_FIXED = {"learning_starts": 50, "train_freq": 1, "target_update_interval": 50, "exploration_final_eps": 0.01}


class Scored(gym.Wrapper):
    """Keeps each step's regret."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.regrets: list[float] = []

    def step(self, action: int) -> tuple:
        outcome = self.env.step(action)
        self.regrets.append(outcome[4]["regret"])
        return outcome


def game(name: str) -> gym.Env:
    return gym.make("neural_voql/HuntingGame-v0", **GAMES[name])


def random_return(env: gym.Env) -> float:
    env.reset()
    return sum(env.step(env.action_space.sample())[1] for _ in range(env.unwrapped.rules.steps))


def measure(name: str, learner: str, settings: Record, episodes: int, seed: int) -> Record:
    env, result, start = Scored(game(name)), {}, time.process_time()
    steps = episodes * env.unwrapped.rules.steps
    if learner == "DQN":
        train_peer(import_peer("DQN"), lambda: env, DQN_FIXED | settings | {"budget": steps}, seed, steps + 1, None)
    elif learner == "random":
        env.action_space.seed(seed)
        env.reset(seed=seed)
        result["return"] = statistics.fmean(random_return(env) for _ in range(episodes))
    else:
        agent = getattr(nv, learner)(env, seed=seed, **settings)
        nv.train(agent, env, steps)
        if episodes == EPISODES:
            result["return"] = nv.evaluate(agent, game(name), 50, seed=seed).mean
    curve = np.reshape(env.regrets, (episodes, -1)).sum(1).cumsum()
    return result | {
        "regret": curve[-1],
        "exponent": theory.growth_exponent(curve),
        "curve": curve.tolist(),
        "cpu": time.process_time() - start,
    }


def runs(
    options: argparse.Namespace, name: str, learner: str, settings: Record, episodes: int, chosen: tuple = ()
) -> list[Record]:
    job = {"name": name, "learner": learner, "settings": settings, "episodes": episodes}
    return run_all(measure, [job | {"seed": seed} for seed in chosen or seeds(options, 5)], options)


def summary(records: list[Record]) -> list[str]:
    return [number(median(records, "regret")), f"{median(records, 'exponent'):.2f}", every(records, "regret")]


def panel(title: str, lines: dict[str, list[Record]]) -> Panel:
    curves = {
        label: [(range(1, len(run["curve"]) + 1), run["curve"]) for run in found] for label, found in lines.items()
    }
    return Panel(title, "episodes", "regret", [Line.of_runs(*line) for line in curves.items()])


def regrets(options: argparse.Namespace) -> Iterator[str]:
    tuned = min(DQN_GRID, key=lambda trial: median(runs(options, "default", "DQN", trial, EPISODES, (0,)), "regret"))
    learners = {"PSRL": {}, "VOQL": {}, "DQN, tuned": tuned, "random": {}}
    lines = {
        name: runs(options, "default", name.partition(",")[0], settings, EPISODES)
        for name, settings in learners.items()
    }
    rows = [
        [name, *summary(found), every(found, "return") if "return" in found[0] else ""] for name, found in lines.items()
    ]
    title = f"The default game; {game('default').unwrapped.reference()}; DQN with {tuned}"
    yield table(title, ["learner", "regret", "exponent", "by seed", "return, by seed"], rows)
    del lines["random"]
    draw([panel("the default game", lines)], "hunting-regret", options, width=7)


def factors(options: argparse.Namespace) -> Iterator[str]:
    found = {
        (name, network): runs(options, name, "PSRL", {"network": network, "effort": FACTOR_EFFORT}, FACTOR_EPISODES)
        for network in ("mlp", "mcnn", "transformer")
        for name in (["default"] if network == "transformer" else GAMES)
    }
    rows = [
        [name, network, *summary(found[name, network])] for name in GAMES for kind, network in found if kind == name
    ]
    yield table("One factor at a time", ["game", "network", "regret", "exponent", "by seed"], rows)

    groups = {"PSRL, by growth": list(GAMES)[:4], "PSRL, by the other factors": ["default", *list(GAMES)[4:]]}
    panels = [panel(title, {name: found[name, "mlp"] for name in names}) for title, names in groups.items()]
    draw(panels, "hunting-factors", options)


def reward_data(seed: int, episodes: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features of random play in which the mean reward is linear, the rewards, and their means.

    Four features would do. The others are smooth functions of the state, which only make the class larger.
    """
    env, rng, rows = game("default").unwrapped, np.random.default_rng(seed), []
    env.reset(seed=seed)
    for _ in range(episodes):
        env.reset()
        for action in rng.integers(5, size=env.rules.steps):
            rows.append((*env.path[-1], action, env.step(action)[1]))
    states, actions, rewards = np.split(np.array(rows), [2, 3], axis=1)
    needed = np.hstack([actions == 0, actions > 0])
    waves = np.cos(states @ np.random.default_rng(0).normal(0, 3, (2, size - 4)) + np.arange(size - 4))
    features = np.hstack([needed / 2, needed * env.rules.closeness(states)[:, None] / 2, waves / (2 * size) ** 0.5])
    means = env.scale * env.rules.rewards(states)[np.arange(len(states)), actions[:, 0].astype(int)]
    return features, rewards[:, 0], means


def bounds(options: argparse.Namespace) -> Iterator[str]:
    env, delta, episodes, trials, epsilon = game("default").unwrapped, 0.05, 50, 40, 0.01
    horizon, functions, rows, panels = env.rules.steps, theory.LinearClass(1), [], []
    sigma, steps = env.scale * env.rules.interval * REWARD_NOISE / 3**0.5, episodes * horizon
    beta, starts = theory.beta_star(sigma, delta), range(0, episodes * horizon, horizon)
    data = [reward_data(seed, episodes, 64) for seed in range(options.first_seed, options.first_seed + trials)]
    for size in (4, 8, 16, 64):
        covered = statistics.fmean(
            all(theory.ConfidenceSet(functions, x[:t, :size], y[:t], beta).holds(means[:t]) for t in starts[1:])
            for x, y, means in data
        )
        x, y = data[0][0][:, :size], data[0][1]
        widths = np.concatenate(
            [theory.ConfidenceSet(functions, x[:t], y[:t], beta).widths(x[t : t + horizon]) for t in starts]
        )
        fine, coarse = (theory.eluder_estimate(functions, x, scale) for scale in (1 / steps, epsilon))
        total = theory.total_width_bound(beta, steps, horizon, 1, fine)
        wide = theory.wide_steps_bound(beta, epsilon, horizon, coarse)
        regret = theory.regret_bound(
            steps, horizon, theory.Difficulty(env.scale, sigma, fine), theory.Difficulty(env.radius, 0, 0), 0
        )
        rows.append(
            [
                size,
                f"{covered:.0%}",
                fine,
                number(widths.sum()),
                number(total),
                (widths > epsilon).sum(),
                number(wide),
                number(regret),
            ]
        )
        lines = [Line("measured", range(1, steps + 1), widths.cumsum()), Line("Lemma 6.6", [0, steps], [total] * 2)]
        panels.append(Panel(f"{size} features", "steps", "sum of widths", lines, logarithmic="y"))
    draw(panels, "hunting-widths", options)
    header = [
        "features",
        "coverage",
        "eluder estimate",
        "sum of widths",
        "Lemma 6.6",
        "widths over 0.01",
        "Lemma 6.4",
        "Eq. 3",
    ]
    yield table("Confidence sets for the reward", header, rows)


def main() -> None:
    parts = {"regrets": regrets, "factors": factors, "bounds": bounds}
    options = arguments(__doc__, "hunting", parts)
    publish([text for part in options.parts for text in parts[part](options)], options)


if __name__ == "__main__":
    main()
