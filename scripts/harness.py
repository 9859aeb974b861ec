"""What the benchmarks share: running jobs on one thread each, keeping their results, and printing tables."""

import argparse
import json
import math
import multiprocessing
import os
import resource
import traceback
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

from neural_voql.experiments.reports.plots import Panel, picture
from neural_voql.experiments.reports.statistics import median_cost
from neural_voql.experiments.reports.tables import shown as number
from neural_voql.runs.files import write_output

Record = dict[str, Any]

_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
    "JAX_PLATFORMS": "cpu",
}


def parser(description: str | None, name: str, **lists: Iterable[str]) -> argparse.ArgumentParser:
    """The flags that all benchmarks have, and for each of `lists` a flag of that name that picks from it."""
    parser = argparse.ArgumentParser(description=description)
    for flag, choices in lists.items():
        parser.add_argument(f"--{flag}", nargs="+", choices=list(choices), default=list(choices), help="[all]")
    parser.add_argument("--first-seed", type=int, default=1000, help="the defaults were chosen on other seeds [1000]")
    parser.add_argument("--seeds", type=int, help="this many seeds for each row, if it allows so many")
    parser.add_argument("--jobs", type=int, default=2, help="processes at a time [2]")
    parser.add_argument("--out", type=Path, default=Path("results", name), help="where results are kept")
    return parser


def arguments(description: str | None, name: str, parts: Iterable[str], **others: Iterable[str]) -> argparse.Namespace:
    return parser(description, name, parts=parts, **others).parse_args()


def seeds(options: argparse.Namespace, count: int) -> range:
    return range(options.first_seed, options.first_seed + min(count, options.seeds or count))


def run_all(
    measure: Callable[..., Record], jobs: Sequence[Record], options: argparse.Namespace, isolated: bool = False
) -> list[Record]:
    """Each job's arguments and results. Jobs that `options.out` has results for already are not run again.

    If `isolated`, each job has a new process, and one that fails has an `error` for its result and is tried next time.
    """
    options.out.mkdir(parents=True, exist_ok=True)
    log = options.out / "results.jsonl"
    lines = log.read_text().splitlines() if log.exists() else []
    done = {json.dumps(entry["job"]): entry["result"] for entry in map(json.loads, lines)}
    missing = [job for job in jobs if json.dumps(job) not in done or "error" in done[json.dumps(job)]]
    os.environ.update(_ONE_THREAD)
    pool = ThreadPoolExecutor(options.jobs) if isolated else _processes(options.jobs)
    try:
        running = {pool.submit(partial(_alone, measure) if isolated else measure, **job): job for job in missing}
        for count, future in enumerate(as_completed(running), 1):
            job, result = running[future], future.result()
            done[json.dumps(job)] = result
            with log.open("a") as file:
                print(json.dumps({"job": job, "result": result}), file=file)
            figures = [f"{key}={number(value)}" for key, value in result.items()] if isolated else []
            print(f"{count}/{len(missing)}", *job.values(), *figures, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return [job | done[json.dumps(job)] for job in jobs]


def _processes(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def _alone(measure: Callable[..., Record], /, **job: Any) -> Record:
    with _processes(1) as pool:
        try:
            return pool.submit(measure, **job).result()
        except Exception as error:
            traceback.print_exception(error)
            return {"error": f"{type(error).__name__}: {error}"}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def select(records: Iterable[Record], **wanted: Any) -> list[Record]:
    return [record for record in records if all(record.get(key) == value for key, value in wanted.items())]


def values(records: Iterable[Record], key: str) -> list[float]:
    """A seed that never reached its target has `None`, which counts as infinite."""
    return [math.inf if record[key] is None else record[key] for record in records]


def median(records: Iterable[Record], key: str) -> float:
    return median_cost(record[key] for record in records)


def every(records: Iterable[Record], key: str, unit: float = 1) -> str:
    return " ".join(number(value / unit) for value in values(records, key))


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def draw(panels: Sequence[Panel], name: str, options: argparse.Namespace, width: float = 11) -> None:
    write_output(options.out / f"{name}.png", picture(panels, width))


def publish(tables: Iterable[str], options: argparse.Namespace) -> None:
    text = "\n".join(tables)
    write_output(options.out / "tables.md", text.encode())
    print(text)
