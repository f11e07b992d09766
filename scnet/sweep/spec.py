"""Sweep files: named variants, a grid, or distributions over config keys. Imports no torch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from scnet.config import Config, flatten, load_config
from scnet.config.sources import PRESETS, check_keys, read_yaml
from scnet.errors import UserError

SWEEPS = PRESETS / "sweeps"
MOST_TRIALS = 10_000

Changes = dict[str, Any]
"""{"loss.margin": 0.5}"""


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Sweep:
    config: Config
    """What all trials share."""
    variants: dict[str, Changes] = field(default_factory=dict)
    search: dict[str, Range | list[Any]] = field(default_factory=dict)
    trials: int = 0
    """How many a search makes."""
    published: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    """For a variant and a benchmark, the cloth-changing Rank-1 and mAP in percent."""

    def changed(self, changes: Changes) -> Config:
        return load_config(flatten(self.config), changes)

    def search_json(self) -> dict[str, Any]:
        """As sweep.json holds it."""
        return {
            key: {"low": d.low, "high": d.high, "log": d.log} if isinstance(d, Range) else d
            for key, d in self.search.items()
        }

    def probes(self) -> Iterator[tuple[str, Changes]]:
        """What must be sound before a trial starts: each variant, and each extreme of a search."""
        yield from self.variants.items()
        ends = {k: [d.low, d.high] if isinstance(d, Range) else d for k, d in self.search.items()}
        first = {key: values[0] for key, values in ends.items()}
        for key, values in ends.items():
            yield from ((f"{key}={value}", first | {key: value}) for value in values)


def by_key(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """As `flatten`, except that a range stays whole."""
    found: dict[str, Any] = {}
    for name, value in section.items():
        nested = isinstance(value, Mapping) and not prefix and "." not in name
        found |= by_key(value, f"{name}.") if nested else {f"{prefix}{name}": value}
    return found


def distribution(key: str, given: Any) -> Range | list[Any]:
    if isinstance(given, list) and given:
        return given
    try:
        span = Range(**given)
        # YAML reads 1e-4 as text. Whole numbers are drawn only for keys that take nothing else.
        whole = type(flatten(Config()).get(key)) is int or key == "train.steps"
        kind = int if whole else float
        span = Range(kind(span.low), kind(span.high), span.log is True)
        if span.low < span.high and (span.low > 0 or not span.log):
            return span
    except (TypeError, ValueError):
        pass
    raise UserError(
        f"The search over {key} must be a list of choices, or a range such as "
        "{low: 0.001, high: 0.1, log: true}, which starts above 0 if it is logarithmic."
    )


def with_presets(variant: Mapping[str, Any]) -> Changes:
    """A variant's keys, over those of the presets or files that it names under `config`."""
    changes, layered = flatten(variant), Changes()
    named = changes.pop("config", [])
    for source in named if isinstance(named, list) else [named]:
        layered |= flatten(read_yaml(str(source)))
    return layered | changes


def expand(variants: Mapping[Any, Any], grid: dict[str, Any]) -> dict[str, Changes]:
    """Each variant at each point of the grid."""
    for key, values in grid.items():
        if not (isinstance(values, list) and values and len(set(map(str, values))) == len(values)):
            raise UserError(f"The grid over {key} must be a list of different values.")
    if prod(map(len, grid.values())) * max(len(variants), 1) > MOST_TRIALS:
        raise UserError(f"The grid has over {MOST_TRIALS:,} points. Make it a `search`.")
    expanded = {}
    for (name, changes), values in product((variants or {"": {}}).items(), product(*grid.values())):
        if not isinstance(changes or {}, Mapping):
            raise UserError(f"The variant {name} must hold config keys, as in {{loss.part: 0}}.")
        point = dict(zip(grid, values, strict=True))
        title = " ".join([str(name), *(f"{key}={value}" for key, value in point.items())]).strip()
        expanded[title] = with_presets(changes or {}) | point
    return expanded


def load_sweep(
    source: str | Path, *configs: str | Path, overrides: Mapping[str, Any] | None = None
) -> Sweep:
    """Later wins: `configs`, the file's `base`, `overrides`, and then what each trial changes."""
    file, overrides = read_yaml(source, SWEEPS), flatten(overrides or {})
    kinds = dict.fromkeys(("base", "variants", "grid", "search", "published"), dict) | {
        "trials": int
    }
    for name, value in file.items():
        if not isinstance(value, kinds.get(name, ())):
            raise UserError(
                f"{source} cannot have `{name}: {value}`. A sweep has the sections base, variants, "
                "grid, search and published, and a number of trials."
            )
    search, grid = by_key(file.get("search", {})), by_key(file.get("grid", {}))
    if bool(search) == bool(grid or file.get("variants")):
        raise UserError(f"{source} must have `variants`, a `grid` or both; or else a `search`.")
    variants = {} if search else expand(file.get("variants", {}), grid)

    varied = {*search, *(key for changes in variants.values() for key in changes)}
    check_keys(sorted(varied))
    if fixed := sorted(varied & overrides.keys()):
        raise UserError(f"The sweep sets {fixed[0]} itself. Leave that option out.")
    if shared := sorted(key for key in varied if key.startswith(("train.seed", "tracking."))):
        raise UserError(f"A sweep cannot vary {shared[0]}. For seeds there is `--seeds`.")

    sweep = Sweep(
        load_config(*configs, file.get("base", {}), overrides),
        variants,
        {key: distribution(key, given) for key, given in search.items()},
        file.get("trials", 30),
        file.get("published", {}),
    )
    if sweep.config.tracking.register:
        raise UserError(
            "A sweep registers nothing. Afterwards, run `scnet train --config TRIAL/config.yaml "
            "--out TRIAL --tracking.register NAME` for the trial that you want."
        )
    for name, changes in sweep.probes():
        with blamed_on(name):
            sweep.changed(changes)
    return sweep


@contextmanager
def blamed_on(variant: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"For `{variant}`: {error}") from None
