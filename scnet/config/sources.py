"""Presets, YAML files and overrides, layered into one checked `Config`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from scnet.config.own_code import OWN_CODE_KEYS, is_own_code, long_form, read_own_code
from scnet.config.rules import check
from scnet.config.schema import Config
from scnet.errors import UserError
from scnet.runtime.redaction import public_uri

PRESETS = Path(__file__).parents[1] / "configs"


def presets(folder: Path = PRESETS) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.yaml"))


def flatten(nested: Mapping[str, Any] | Config, prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} as {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in (asdict(nested) if isinstance(nested, Config) else nested).items():
        name = f"{prefix}{key}"
        value = long_form(name, value)
        is_section = isinstance(value, Mapping) and (value or not is_own_code(name))
        flat.update(flatten(value, f"{name}.") if is_section else {name: value})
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
        if key not in known and not is_own_code(key):
            near = get_close_matches(key, known, n=1)
            hint = f"Did you mean {near[0]}?" if near else "`scnet train --help` lists them."
            raise UserError(f"{key} is not a config key. {hint}")


def without_blanks(values: dict[str, Any]) -> dict[str, Any]:
    """A section may be empty. A key may be blank only where its default is `null`."""
    defaults, sections = flatten(Config()), vars(Config())
    values = {k: v for k, v in values.items() if not (k in sections and v in ("", None))}
    check_keys(list(values))
    for key in (key for key, value in values.items() if value == "" and not is_own_code(key)):
        if defaults[key] is not None:
            raise UserError(f"{key} has no value. Give it one, or leave the key out.")
        values[key] = None
    return values


def lay_over(values: dict[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    changes = flatten(layer)
    if share := re.fullmatch(r"(\d+\.?\d*)%", str(changes.get("train.epochs"))):
        whole = str(values.get("train.epochs", Config().train.epochs))
        if not whole.isdigit():
            raise UserError(f"train.epochs cannot be {share[0]} of {whole}. Give a number.")
        changes["train.epochs"] = max(1, round(int(whole) * float(share[1]) / 100))
    elif "train.steps" in changes and changes["train.steps"] not in (None, "", "null"):
        changes.setdefault("train.epochs", None)
    return values | changes


def schema_parser() -> ArgumentParser:
    """Of all keys but those for own code, which jsonargparse would import."""
    parser = ArgumentParser(exit_on_error=False, add_help=False, usage="")
    for name, section in vars(Config()).items():
        skipped = {key.partition(".")[2] for key in OWN_CODE_KEYS if key.startswith(name)}
        parser.add_class_arguments(type(section), name, skip=skipped & vars(section).keys())
    return parser


def load_config(
    *sources: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> Config:
    """The defaults, under each preset or file in turn, under `overrides` ({"train.epochs": 3})."""
    layers = [source if isinstance(source, Mapping) else read_yaml(source) for source in sources]
    values = without_blanks(reduce(lay_over, [*layers, overrides or {}], {}))
    own = read_own_code({key: values.pop(key) for key in list(values) if is_own_code(key)})
    match stores := values.pop("data.store", None):
        case [only] | (str() | Path() as only):
            stores = None if only == "null" else str(only)
        case [*several]:
            stores = tuple(map(str, several)) or None
        case int():
            stores = str(stores)
    try:
        parsed = schema_parser().parse_object(values).as_dict()
    except ArgumentError as error:
        raise UserError(wrong_value(str(error), values)) from None
    for key, value in (own | {"data.store": stores}).items():
        parsed[key.partition(".")[0]][key.partition(".")[2]] = value
    return check(Config(**{name: type(s)(**parsed[name]) for name, s in vars(Config()).items()}))


def wrong_value(message: str, values: dict[str, Any]) -> str:
    """jsonargparse's own message goes through every type that the key could have had."""
    if not (match := re.search(r'"(\w+)\.(\w+)"', message)) or match[0][1:-1] not in values:
        return message
    kind = get_type_hints(type(getattr(Config(), match[1])))[match[2]]
    return f"{match[1]}.{match[2]} is {values[match[0][1:-1]]}, but must be {in_words(kind)}."


def in_words(kind: Any) -> str:
    if get_origin(kind) is tuple:
        return f"a list of {in_words(get_args(kind)[0])}"
    names = {bool: "true or false", str: "text", NoneType: "null"}
    choices = " or ".join(map(in_words, get_args(kind)))
    return choices or names.get(kind) or getattr(kind, "__name__", str(kind))


def public_config(config: Config) -> Config:
    """Less any login in the tracking URI."""
    uri = config.tracking.uri and public_uri(config.tracking.uri)
    return replace(config, tracking=replace(config.tracking, uri=uri))


def dump_config(config: Config) -> str:
    """YAML that `load_config` reads back."""
    return yaml.safe_dump(asdict(public_config(config)), sort_keys=False)
