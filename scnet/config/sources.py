"""Presets, YAML files and overrides, layered into one checked `Config`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from scnet.config.rules import check
from scnet.config.schema import Config
from scnet.errors import UserError
from scnet.redaction import public_uri

PRESETS = Path(__file__).parents[1] / "configs"


def presets(folder: Path = PRESETS) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.yaml"))


def flatten(nested: Mapping[str, Any] | Config, prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} as {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in (asdict(nested) if isinstance(nested, Config) else nested).items():
        name = f"{prefix}{key}"
        flat.update(flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value})
    return flat


class StrictLoader(yaml.SafeLoader):
    """YAML itself keeps the last of two equal keys, and reads a blank value as `null`."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if (first := lines.get(name := str(key.value))) is not None:
                raise yaml.YAMLError(f"`{name}` is on line {first} and on line {line}. Merge them.")
            lines[name] = line
            if value.value == "":
                value.tag = "tag:yaml.org,2002:str"
        mapping = super().construct_mapping(node, deep=True)
        keys = Counter(key for name in mapping for key in flatten({str(name): mapping[name]}))
        if twice := [key for key, count in keys.items() if count > 1]:
            raise yaml.YAMLError(f"{twice[0]} is given twice. Keep one.")
        return mapping


def read_yaml(source: str | Path, folder: Path = PRESETS) -> dict[str, Any]:
    """A file, or the preset of that name in `folder`."""
    path = folder / f"{source}.yaml" if source in presets(folder) else Path(source)
    if not path.is_file():
        raise UserError(f"{source} is neither a file nor a preset ({', '.join(presets(folder))}).")
    try:
        layer = yaml.load(path.read_bytes(), StrictLoader) or {}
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


def without_blanks(values: dict[str, Any]) -> dict[str, Any]:
    """A section may be empty. A key may be blank only where its default is `null`."""
    defaults, sections = flatten(Config()), vars(Config())
    values = {k: v for k, v in values.items() if not (k in sections and v in ("", None))}
    check_keys(list(values))
    for key in (key for key, value in values.items() if value == ""):
        if defaults[key] is not None:
            raise UserError(f"{key} has no value. Give it one, or leave the key out.")
        values[key] = None
    return values


def load_config(*sources: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """The defaults, under each preset or file in turn, under `overrides` ({"train.epochs": 3})."""
    values: dict[str, Any] = {}
    for layer in *map(read_yaml, sources), overrides or {}:
        values |= flatten(layer)
    values = without_blanks(values)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(Config)
    try:
        return check(Config(**parser.instantiate(parser.parse_object(values))))
    except ArgumentError as error:
        raise UserError(str(error)) from None


def public_config(config: Config) -> Config:
    """Less any login in the tracking URI."""
    uri = config.tracking.uri and public_uri(config.tracking.uri)
    return replace(config, tracking=replace(config.tracking, uri=uri))


def dump_config(config: Config) -> str:
    """YAML that `load_config` reads back."""
    return yaml.safe_dump(asdict(public_config(config)), sort_keys=False)
