"""Small tasks of the kinds that people bring, by group and name. Tune no learner on the held-out group."""

from ordinary import cases, held_out, invariance, third_party, tuning

_OWN = {"cases": cases, "tuning": tuning, "held-out": held_out, "invariance": invariance}
GROUPS = {group: {task.__name__: task for task in module.TASKS} for group, module in _OWN.items()}
OWN_TASKS = {name: task for tasks in GROUPS.values() for name, task in tasks.items()}
GROUPS["third-party"] = third_party.TASKS
