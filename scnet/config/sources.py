"""Presets, YAML files and overrides, layered into one checked `Config`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from scnet.config.rules import check
from scnet.config.schema import Config
from scnet.errors import UserError

PRESETS = Path(__file__).parents[1] / "configs"


def presets(folder: Path = PRESETS) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.yaml"))


def flatten(nested: Mapping[str, Any] | Config, prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} as {"a.b": 1}."""
    flat = {}
    for key, value in (asdict(nested) if isinstance(nested, Config) else nested).items():
        name = f"{prefix}{key}"
        flat.update(flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value})
    return flat


def read_yaml(source: str | Path, folder: Path = PRESETS) -> dict[str, Any]:
    """A file, or the preset of that name in `folder`."""
    path = folder / f"{source}.yaml" if source in presets(folder) else Path(source)
    if not path.is_file():
        raise UserError(f"{source} is neither a file nor a preset ({', '.join(presets(folder))}).")
    try:
        layer = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(layer, dict):
        raise UserError(f"{path} must hold sections of keys, such as `train: {{epochs: 60}}`.")
    return layer


def check_keys(keys: Sequence[str]) -> None:
    known = flatten(Config())
    for key in keys:
        if key not in known:
            near = get_close_matches(key, known, n=1)
            hint = f"Did you mean {near[0]}?" if near else "`scnet train --help` lists them."
            raise UserError(f"{key} is not a config key. {hint}")


def load_config(*sources: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """The defaults, under each preset or file in turn, under `overrides` ({"train.epochs": 3})."""
    values: dict[str, Any] = {}
    for layer in *map(read_yaml, sources), overrides or {}:
        values |= flatten(layer)
    check_keys(list(values))
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(Config)
    try:
        return check(Config(**parser.instantiate(parser.parse_object(values))))
    except ArgumentError as error:
        raise UserError(str(error)) from None


def without_password(text: str) -> str:
    return re.sub(r"(?<=://)([^/:@\s]*):[^/\s]*@", r"\1@", text)


def dump_config(config: Config) -> str:
    """YAML that `load_config` reads back, less any password in a URI."""
    return without_password(yaml.safe_dump(asdict(config), sort_keys=False))
