"""The numbers of a report, from the runs of each task and label."""

import itertools
import math
from collections.abc import Iterator, Mapping

from neural_voql.experiments.reports import columns
from neural_voql.experiments.reports.curves import Curve, Groups, kind_of
from neural_voql.experiments.reports.statistics import Estimate, chance_of_beating, interquartile_mean, median_cost
from neural_voql.experiments.reports.tables import Cell, Table

ALL_TASKS = "all tasks"
_COSTS = ["steps to target", "seconds to target"]


def summary(groups: Groups, targets: Mapping[str, float]) -> Table:
    header = ["task", "setting", "runs", "steps", "final return", "low", "high", "target", "reached", *_COSTS]
    rows, names = list[list[Cell]](), columns.names_in(_curves(groups))
    for task, labels in groups.items():
        for label, curves in labels.items():
            costs: list[Cell] = [None] * 4
            if task in targets:
                steps, seconds = zip(*(curve.cost(targets[task]) for curve in curves), strict=True)
                timed = all(curve.seconds is not None for curve in curves)
                reached = len(steps) - steps.count(None)
                costs = [targets[task], reached, median_cost(steps), median_cost(seconds) if timed else None]
            length, final = median_cost(curve.steps[-1] for curve in curves), interquartile_mean(_scores(curves))
            own = columns.cells(curves, names)
            rows.append([task, label, len(curves), length, *_cells(final), *costs, kind_of(labels), *own])
    return Table([*header, "returns", *names], rows, optional=len(names))


def comparisons(groups: Groups) -> Table:
    """Each pair of settings on each task where both have several runs, and on all of those together."""
    labels, rows = dict.fromkeys(label for task in groups.values() for label in task), list[list[Cell]]()
    for pair in itertools.combinations(labels, 2):
        scores = {
            task: (_scores(found[pair[0]]), _scores(found[pair[1]]))
            for task, found in groups.items()
            if found.keys() >= set(pair)
        }
        chances = {task: chance for task, both in scores.items() if (chance := chance_of_beating([both]))}
        if len(chances) > 1 and (overall := chance_of_beating(scores.values())):
            chances[ALL_TASKS] = overall
        rows += [[task, *pair, *_cells(chance)] for task, chance in chances.items()]
    return Table(["task", "setting", "rival", "chance of beating it", "low", "high"], rows)


def runs(groups: Groups, targets: Mapping[str, float]) -> Table:
    rows, names = list[list[Cell]](), columns.names_in(_curves(groups))
    for curve in _curves(groups):
        costs, own = curve.cost(targets.get(curve.task, math.inf)), columns.cells([curve], names)
        rows.append([curve.task, curve.label, curve.name, float(curve.steps[-1]), curve.score, *costs, *own])
    return Table(["task", "setting", "run", "steps", "final return", *_COSTS, *names], rows, optional=len(names))


def _curves(groups: Groups) -> Iterator[Curve]:
    return (curve for labels in groups.values() for curves in labels.values() for curve in curves)


def _scores(curves: list[Curve]) -> list[float]:
    return [curve.score for curve in curves]


def _cells(estimate: Estimate) -> list[Cell]:
    return [float(estimate.value), *(map(float, estimate.interval) if estimate.interval else (None, None))]
