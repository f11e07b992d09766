"""What a report says of runs' own folders: how their configs differ, and how far they got."""

from pathlib import Path
from typing import Any

from scnet.config import flatten, load_config
from scnet.storage.history import History
from scnet.training.folder import CONFIG, HISTORY


def differing_keys(runs: dict[str, str | Path]) -> dict[str, list[Any]]:
    """Each key's value in each run. A model that is not a run folder has no config."""
    if not all(Path(run, CONFIG).is_file() for run in runs.values()):
        return {}
    configs = [flatten(load_config(Path(run, CONFIG))) for run in runs.values()]
    keys = (key for config in configs for key in config if not key.startswith("tracking."))
    values = {key: [config.get(key) for config in configs] for key in keys}
    return {key: each for key, each in values.items() if each.count(each[0]) < len(each)}


def stopped_early(run: str | Path) -> tuple[int, int] | None:
    """The step that it reached and the length of its schedule, if those differ."""
    records = [record for record in History(Path(run, HISTORY)).read()[0] if "epoch" in record]
    if not (records and Path(run, CONFIG).is_file()):
        return None
    step, each = records[-1]["step"], round(records[-1]["step"] / records[-1]["epoch"])
    length = load_config(Path(run, CONFIG)).schedule_length(each)
    return (step, length) if step < length else None
