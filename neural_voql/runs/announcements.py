"""What a run says of its agent as it starts and ends, from `agent.describe()`."""

from collections.abc import Mapping
from typing import Any


def chosen(found: Mapping[str, Any]) -> str:
    """The parts, what will be inferred, and any setting that was given in vain."""
    trunk = f" around {found['trunk']}" if found["trunk"] else ""
    table = ", and a table where observations repeat" if found["table"] and found["network"] != "table" else ""
    parts = f"network {found['network']}{trunk}, bonus {found['bonus']}, maximiser {found['maximiser']}"
    lines = [f"Training {found['agent']}: {parts}{table}."]
    if found["inferred"]:
        lines.append(f"Inferred from the task, unless you set them: {', '.join(found['inferred'])}.")
    if found["unused"]:
        lines.append(
            f"Unused: {'; '.join(f'{name} has no effect {cause}' for name, cause in found['unused'].items())}."
        )
    return "\n".join(lines)


def inferred(found: Mapping[str, Any]) -> str:
    """The values that were inferred, and the table's size. It is empty if there is nothing to tell."""
    values, table = ", ".join(f"{name} {found[name]:.4g}" for name in found["inferred"]), found["table"]
    sentences = [f"Inferred: {values}."] if values else []
    if table and table["in_use"]:
        sentences.append(f"A table holds {table['pairs']:,} state-action pairs.")
    return " ".join(sentences)
