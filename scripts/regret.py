"""The paper's form of VOQL beside its rivals, on MDPs that know their optimum. docs/regret.md has the method."""

import argparse
import statistics
import time
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from harness import Record, arguments, draw, every, number, publish, run_all, seeds, select, table, values

import neural_voql as nv
from neural_voql.agents.voql.episodic.constants import largest_delta, theoretical
from neural_voql.experiments.reports.plots import Line, Panel
from neural_voql.theory import growth_exponent, minimax_rate

TASKS = {
    "RiverSwim": {},
    "LinearMDP": {},
    "UnevenNoiseMDP": {},
    "DeepSeaStochastic": {"size": 8},
    "DeepSea": {"size": 8},
    "HardLinearMDP": {},
}
COMPARED = list(TASKS)[:4]
LEARNERS = {"VOQL": "VOQL", "LSVI-UCB": "LSVIUCB", "F-LSVI": "FLSVI"}
SETTINGS = {"VOQL": {}, "LSVI-UCB": {}, "F-LSVI": {"bonus": "sensitivity-lazy"}}
EPISODES, KEPT_EVERY = 2000, 10
OPTIMISMS, TUNING_SEEDS, TUNING_EPISODES = (0.25, 0.5, 1.0, 2.0), (0, 1), 500


def measure(task: str, learner: str, seed: int, episodes: int, arguments: Record, settings: Record) -> Record:
    env = gym.make(f"neural_voql/{task}-v0", **TASKS[task] | arguments).unwrapped
    horizon, algorithm = len(env.q_star), getattr(nv, LEARNERS[learner])
    start, regrets, held = time.process_time(), np.zeros(episodes), np.zeros(4)
    agent = algorithm(env, horizon=horizon, network="linear", action_features="Linear" in task, seed=seed, **settings)
    env.reset(seed=seed)
    for episode in range(episodes):
        observation, _ = env.reset()
        for _ in range(horizon):
            action = agent.act(observation)
            (_, f1, f2, f_minus_2), best = agent.values[:, action].tolist(), env.optimal_values()[action]
            lower, upper = f_minus_2 <= best + 1e-9, best <= f1 + 1e-9
            held += lower and best <= f2 + 1e-9, upper, f1 <= f2, lower and upper and f1 <= f2
            outcome = env.step(action)
            agent.observe(*outcome)
            observation, regrets[episode] = outcome[0], regrets[episode] + outcome[4]["regret"]
    curve, cpu = regrets.cumsum()[KEPT_EVERY - 1 :: KEPT_EVERY].tolist(), time.process_time() - start
    return {
        "regret": curve[-1],
        "curve": curve,
        "held": (held / agent.steps).tolist(),
        "cpu": cpu,
        "refits": agent.learner.refits,
    }


def runs(
    options: argparse.Namespace, tasks: list[str], learner: str, chosen: range | tuple, **changes: object
) -> list[Record]:
    job = {"learner": learner, "episodes": EPISODES, "arguments": {}, "settings": {}} | changes
    return run_all(measure, [job | {"task": task, "seed": seed} for seed in chosen for task in tasks], options)


def mean(records: list[Record], key: str = "regret") -> float:
    return statistics.fmean(values(records, key))


def overall(records: list[Record]) -> float:
    return statistics.geometric_mean(mean(select(records, task=task)) for task in COMPARED)


def curve(records: list[Record]) -> np.ndarray:
    return np.mean([record["curve"] for record in records], axis=0)


def shares(records: list[Record]) -> list[str]:
    return [f"{share:.1%}" for share in np.mean([record["held"] for record in records], axis=0)]


def tuning(options: argparse.Namespace, learner: str) -> dict[float, float]:
    """The regret at each optimism."""
    trials = {optimism: SETTINGS[learner] | {"optimism": optimism} for optimism in OPTIMISMS}
    return {
        optimism: overall(runs(options, COMPARED, learner, TUNING_SEEDS, episodes=TUNING_EPISODES, settings=settings))
        for optimism, settings in trials.items()
    }


def rivals(options: argparse.Namespace) -> Iterator[str]:
    trials = {learner: tuning(options, learner) for learner in LEARNERS}
    rows = [[name, *map(number, row.values())] for name, row in trials.items()]
    yield table("Tuning", ["learner", *map(str, OPTIMISMS)], rows)
    results = {"VOQL": runs(options, COMPARED, "VOQL", seeds(options, 10))}
    results["VOQL"] += runs(options, list(TASKS)[4:], "VOQL", seeds(options, 3))
    for name, count in (("LSVI-UCB", 10), ("F-LSVI", 3)):
        settings = {"optimism": min(trials[name], key=trials[name].get)} | SETTINGS[name]
        results[name] = runs(options, COMPARED, name, seeds(options, count), settings=settings)
    rows = [
        [
            task,
            name,
            number(mean(found)),
            f"{growth_exponent(curve(found)):.2f}",
            number(mean(found, "refits")),
            number(mean(found, "cpu")),
            every(found, "regret"),
        ]
        for task in TASKS
        for name, records in results.items()
        if (found := select(records, task=task))
    ]
    rows += [["geometric mean", name, number(overall(records)), "", "", "", ""] for name, records in results.items()]
    yield table("Regret", ["task", "learner", "regret", "exponent", "refits", "CPU s", "by seed"], rows)
    rows = [[task, "practical", *shares(select(results["VOQL"], task=task)), ""] for task in TASKS]
    for task in ("RiverSwim", "LinearMDP", "UnevenNoiseMDP"):
        found = runs(options, [task], "VOQL", seeds(options, 1), settings={"constants": "theory", "episodes": EPISODES})
        rows.append([task, "theory", *shares(found), number(mean(found))])
    yield table("Eq. 6", ["task", "constants", "f₋₂ ≤ Q* ≤ f₂", "Q* ≤ f₁", "f₁ ≤ f₂", "all", "regret"], rows)
    plot_curves(results, options)


def plot_curves(results: dict[str, list[Record]], options: argparse.Namespace) -> None:
    episodes, panels = np.arange(KEPT_EVERY, EPISODES + 1, KEPT_EVERY), []
    for task in COMPARED:
        lines = [
            Line.of_runs(name, [(episodes, run["curve"]) for run in select(records, task=task)])
            for name, records in results.items()
        ]
        panels.append(Panel(task, "episodes", "regret", lines))
    draw(panels, "regret-curves", options, width=13)


def scaling(options: argparse.Namespace) -> Iterator[str]:
    """Each seed has an MDP of its own, with enough states and actions for every dimension to count."""
    rows, panels, episodes, sizes = [], [], EPISODES // 2, (2, 4, 8, 16)
    for name in ("dimension", "horizon"):
        found, rates = [], []
        for size in sizes:
            shape = {"states": 20, "actions": 4, "dimension": 4, "horizon": 4} | {name: size}
            records = [
                run
                for seed in seeds(options, 3)
                for run in runs(
                    options, ["LinearMDP"], "VOQL", (seed,), episodes=episodes, arguments=shape | {"mdp_seed": seed}
                )
            ]
            found.append(mean(records))
            rates.append(minimax_rate(shape["dimension"], shape["horizon"], episodes))
            rows.append(
                [shape["dimension"], shape["horizon"], number(found[-1]), number(rates[-1]), every(records, "regret")]
            )
        lines = [Line("VOQL", sizes, found, marker="o"), Line("d√(HT)", sizes, rates)]
        panels.append(
            Panel(
                f"slope {np.polyfit(np.log(sizes), np.log(found), 1)[0]:.2f}", name, "regret", lines, logarithmic="xy"
            )
        )
    draw(panels, "regret-scaling", options, width=8)
    yield table("Scaling", ["d", "H", "regret", "d√(HT)", "by seed"], rows)


def needs(options: argparse.Namespace) -> Iterator[str]:
    """The least power of 10 at which Table 3 lets b₁ fall below a size, if the data is spread evenly over d directions.

    After t episodes, Eq. 12 keeps σ̄² at or above 2ι²(f₂ − f₋₂), and the gap at or above min(2, 2b₂).
    """

    def bonus(episodes: int, horizon: int, dimension: int) -> float:
        constants = theoretical(episodes, episodes, horizon, dimension, largest_delta(episodes + 1, horizon))
        width = (dimension / episodes) ** 0.5
        return constants.radius1 * width * (constants.per_gap * min(2, 2 * constants.radius2 * width)) ** 0.5

    rows = [
        [
            dimension,
            horizon,
            *(
                f"10^{next(power for power in range(30) if bonus(10**power, horizon, dimension) < size)}"
                for size in (1, 0.1 / horizon)
            ),
        ]
        for dimension, horizon in ((2, 2), (4, 8), (24, 8))
    ]
    yield table("Episodes that the theory needs", ["d", "H", "until b₁ < 1", "until H · b₁ < 0.1"], rows)


def main() -> None:
    parts = {"rivals": rivals, "scaling": scaling, "needs": needs}
    options = arguments(__doc__, "regret", parts)
    publish([text for part in options.parts for text in parts[part](options)], options)


if __name__ == "__main__":
    main()
