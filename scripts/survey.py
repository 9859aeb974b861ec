"""Each tuned peer on each standard task: the survey from which benchmark.py takes the best. It runs for hours."""

from benchmark import GOALS, measure
from harness import arguments, every, median, number, publish, run_all, seeds, select, table
from peers import ZOO

PEERS = ("PPO", "A2C", "DQN", "SBX DQN")


def main() -> None:
    options = arguments(__doc__, "survey", GOALS, peers=PEERS)
    pairs = [(task, peer) for task in options.parts for peer in options.peers if (peer.split()[-1], task) in ZOO]
    job = {"noisy": False, "to_the_end": False}
    jobs = [{"task": task, "learner": peer, "seed": seed} | job for seed in seeds(options, 10) for task, peer in pairs]
    records, rows = run_all(measure, jobs, options), []
    for task, peer in pairs:
        runs = select(records, task=task, learner=peer)
        rows.append([task, peer, *(number(median(runs, key)) for key in ("steps", "cpu")), every(runs, "steps", 1000)])
    publish([table("Survey", ["task", "peer", "steps", "CPU s", "thousands of steps, by seed"], rows)], options)


if __name__ == "__main__":
    main()
