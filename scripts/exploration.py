"""Deep Sea and cartpole swing-up, with our parts one at a time and a tuned DQN. docs/exploration.md has the method."""

import argparse
import itertools
import statistics
import time
from collections.abc import Iterator

import gymnasium as gym
from bsuite_parity import compare
from control_tasks import as_pictures
from dives import CHECK_EVERY, Dives, watch
from harness import Record, arguments, draw, every, median, number, publish, run_all, seeds, select, table
from ours import train_agent
from peers import import_peer, train_peer
from referee import Goal, Referee

import neural_voql as nv
from neural_voql.experiments.reports.plots import Line, Panel

PARTS = {
    "mcnn": {"network": "mcnn"},
    "mlp": {"network": "mlp"},
    "no bonus": {"network": "mlp", "bonus": "none"},
    "no weights": {"network": "mlp", "weighted": False},
    "mcnn, no weights": {"network": "mcnn", "weighted": False},
    **{
        name: {"network": "mlp", "bonus": name}
        for name in ("ensemble-fixed", "elliptical", "sensitivity", "sensitivity-kernel")
    },
    **{name: {"network": name} for name in ("linear", "transformer")},
}
VARIANTS = PARTS | {
    "defaults": {},
    "defaults, no bonus": {"bonus": "none"},
    "mcnn, no switch": {"network": "mcnn", "switch": 1e9},
}
DQN_GRID = [
    {"learning_rate": rate, "exploration_final_eps": epsilon} for rate in (1e-3, 4e-3) for epsilon in (0.1, 0.5, 1.0)
]
PUBLISHED = {20: 415, 50: 2193, 100: 4287}
"""HyperFQI's episodes to solve each size (Li et al.; the earlier version of HyperAgent)."""
MCNN_SEEDS = {10: 10, 20: 10, 50: 5, 100: 5}
HEIGHTS, SWINGUP_EPISODES = (0, 5, 10, 15, 19), 200


def dive(learner: str | Record, size: int, stochastic: bool, seed: int, budget: int, until: str) -> Record:
    env, result, interval = Dives(size, stochastic, seed), {}, CHECK_EVERY * size
    check = watch(env, budget, until, result)
    if isinstance(learner, str):
        train_agent(nv.VOQL, env, VARIANTS[learner], seed, interval, check)
    else:
        fixed = {"budget": budget * size, "target_update_interval": 100, "batch_size": 64, "gradient_steps": 1}
        train_peer(import_peer("DQN"), lambda: env, fixed | learner, seed, interval, check)
    return result


def swing(learner: str, height: int, seed: int) -> Record:
    """bsuite's score for one height: half for the mean return out of 700, half for any return above 100."""
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("neural_voql/CartpoleSwingup-v0", height=height), 10**4)
    train_agent(nv.VOQL, env, VARIANTS[learner], seed, 1, lambda *_: env.episode_count >= SWINGUP_EPISODES)
    mean, best = statistics.fmean(env.return_queue), max(env.return_queue)
    return {"mean": mean, "best": best, "score": (min(max(mean / 700, 0), 1) + (best > 100)) / 2}


def climb(learner: str, seed: int) -> Record:
    """MountainCar, where nothing repeats: steps until 20 episodes average -110."""
    referee = Referee(gym.make("MountainCar-v0"), Goal(-110, 2500), seed, 15_000)
    train_agent(nv.VOQL, gym.make("MountainCar-v0"), VARIANTS[learner], seed, 2500, referee)
    return referee.result


def pictured(learner: str, seed: int) -> Record:
    """Deep Sea 20, where no observation ever repeats: episodes until 10 of `policy()`'s average 0.89, or nine goals."""
    env, twin = (as_pictures(Dives(20, False, seed), seed + offset) for offset in (0, 1))
    referee = Referee(twin, Goal(0.89, 20 * CHECK_EVERY, episodes=10), seed, 20 * 1000)
    train_agent(nv.VOQL, env, VARIANTS[learner], seed, 20 * CHECK_EVERY, referee)
    return {"episodes": referee.result["steps"] and referee.result["steps"] // 20}


def measure(kind: str, **job: object) -> Record:
    nv.VOQL  # noqa: B018 (loads torch before the clock starts)
    start = time.process_time()
    return {"dive": dive, "swing": swing, "climb": climb, "pictured": pictured}[kind](**job) | {
        "cpu": time.process_time() - start
    }


def dives(
    options: argparse.Namespace, learner: str | Record, sizes: list[int], count: int, **changes: object
) -> list[Record]:
    job = {"kind": "dive", "learner": learner, "stochastic": False, "budget": 2000, "until": "episodes"} | changes
    jobs = [job | {"size": size, "seed": seed} for size in sizes for seed in seeds(options, count)]
    return run_all(measure, jobs, options)


def summary(runs: list[Record], key: str = "episodes") -> list[str]:
    return [number(median(runs, key)), every(runs, key), number(median(runs, "cpu"))]


def scaling(options: argparse.Namespace) -> Iterator[str]:
    trials = [dives(options, trial, [8], 3, budget=1000) for trial in DQN_GRID]
    tuned = min(trials, key=lambda runs: (median(runs, "episodes"), median(runs, "cpu")))[0]["learner"]
    lines = {
        "VOQL, mcnn": [run for size, count in MCNN_SEEDS.items() for run in dives(options, "mcnn", [size], count)],
        "VOQL, mlp": dives(options, "mlp", [10, 20], 10),
        "VOQL, defaults": dives(options, "defaults", [10, 20], 10),
        "tuned DQN": dives(options, tuned, [6, 8, 10, 14, 20], 3),
    }
    groups = {
        name: {size: select(runs, size=size) for size in sorted({run["size"] for run in runs})}
        for name, runs in lines.items()
    }
    plot({name: sizes for name, sizes in groups.items() if name != "VOQL, defaults"}, options)
    rows = [[name, size, *summary(runs)] for name, sizes in groups.items() for size, runs in sizes.items()]
    yield table(f"Deep Sea; DQN with {tuned}", ["learner", "size", "episodes", "by seed", "CPU s"], rows)


def plot(groups: dict[str, dict[int, list[Record]]], options: argparse.Namespace) -> None:
    """A size that the median seed did not solve is left out."""
    points = {name: {size: median(runs, "episodes") for size, runs in sizes.items()} for name, sizes in groups.items()}
    points["HyperFQI, published"] = PUBLISHED
    lines = [Line(name, list(found), list(found.values()), marker="o") for name, found in points.items()]
    draw([Panel("Deep Sea", "size", "episodes to the optimal policy", lines, logarithmic="y")], "deep-sea", options, 7)


def stochastic(options: argparse.Namespace) -> Iterator[str]:
    rows = [[name, *summary(dives(options, name, [30], 20, stochastic=True))] for name in ("mcnn", "mcnn, no switch")]
    yield table("Stochastic Deep Sea 30", ["learner", "episodes", "by seed", "CPU s"], rows)
    runs = dives(options, "mcnn", list(range(10, 51, 2)), 1, stochastic=True, budget=10_000, until="bsuite")
    score = statistics.fmean(run["bsuite"] is not None and run["bsuite"] < 2 ** run["size"] + 100 for run in runs)
    yield table("bsuite's score, sizes 10 to 50", ["score", "episodes, by size"], [[score, every(runs, "bsuite")]])


def swingup(options: argparse.Namespace) -> Iterator[str]:
    grid = itertools.product(seeds(options, 2), HEIGHTS)
    jobs = [{"kind": "swing", "learner": "defaults", "height": height, "seed": seed} for seed, height in grid]
    records, rows = run_all(measure, jobs, options), []
    for seed in seeds(options, 2):
        runs = select(records, seed=seed)
        score = statistics.fmean(run["score"] for run in runs)
        rows.append([seed, f"{score:.2f}", every(runs, "mean"), every(runs, "best"), number(median(runs, "cpu"))])
    yield table(f"Swing-up, heights {HEIGHTS}", ["seed", "score", "mean return", "best return", "CPU s"], rows)


def parts(options: argparse.Namespace) -> Iterator[str]:
    rows = []
    for name in PARTS:
        climbs = run_all(measure, [{"kind": "climb", "learner": name, "seed": s} for s in seeds(options, 5)], options)
        plain, noisy = (dives(options, name, [size], 5, stochastic=size == 10, budget=500) for size in (20, 10))
        rows.append([name, *summary(plain), *summary(noisy)[:2], *summary(climbs, "steps")])
    header = ["part", "Deep Sea 20", "by seed", "CPU s", "stochastic 10", "by seed", "MountainCar", "by seed", "CPU s"]
    yield table("One part at a time", header, rows)


def networks(options: argparse.Namespace) -> Iterator[str]:
    rows = [["size 50", name, *summary(dives(options, name, [50], 5, budget=1000))] for name in ("mlp", "no bonus")]
    for name in ("defaults", "defaults, no bonus"):
        jobs = [{"kind": "pictured", "learner": name, "seed": seed} for seed in seeds(options, 5)]
        rows.append(["size 20, as noisy pictures", name, *summary(run_all(measure, jobs, options))])
    yield table("Deep Sea with no table", ["task", "learner", "episodes", "by seed", "CPU s"], rows)


def parity(options: argparse.Namespace) -> Iterator[str]:
    yield table("Against the bsuite package", ["environment", "identical steps", "of which rewarded"], compare())


def main() -> None:
    studies = {study.__name__: study for study in (parity, scaling, networks, stochastic, swingup, parts)}
    options = arguments(__doc__, "exploration", studies)
    publish([text for name in options.parts for text in studies[name](options)], options)


if __name__ == "__main__":
    main()
