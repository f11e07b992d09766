"""Code from outside the package, as a config names it. Reading a config imports nothing."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from scnet.errors import UserError, first_line

OWN_CODE_KEYS = ("loss.extra", "augment.extra", "model.method")


@dataclass(frozen=True)
class OwnCode:
    class_path: str
    init_args: dict[str, Any] = field(default_factory=dict, hash=False)

    def build(self, *arguments: Any, **keywords: Any) -> Any:
        kind = import_named(self.class_path)
        try:
            return kind(*arguments, **keywords, **self.init_args)
        except TypeError as error:
            raise UserError(f"{self.class_path} cannot be built: {error}.") from None


@dataclass(frozen=True)
class OwnLoss(OwnCode):
    weight: float = 1.0


def import_named(path: str) -> Any:
    """`package.module.Name`, from Python's path or the current folder."""
    if (here := os.getcwd()) not in sys.path:  # noqa: PTH109
        sys.path.append(here)
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise UserError(
            f"{path} cannot be imported: {first_line(error)}. Name it as `module.Name`, where "
            "module.py is in the current folder or on PYTHONPATH."
        ) from None


def is_own_code(key: str) -> bool:
    return ".".join(key.split(".")[:2]) in OWN_CODE_KEYS


def long_form(key: str, value: Any) -> Any:
    """A bare import path stands for `{class_path: ...}`, and a list's classes name its entries."""
    if not is_own_code(key):
        return value
    if key.endswith(".extra") and key in OWN_CODE_KEYS and value and isinstance(value, str | list):
        entries = [long_form("model.method", v) for v in ([value] if type(value) is str else value)]
        paths = [str(e.get("class_path")) if isinstance(e, Mapping) else "" for e in entries]
        names = [re.split("[.:]", path)[-1].lower() for path in paths]
        if len(set(names)) < len(names):
            raise UserError(f"{key} lists a class twice. Name each: `{{first: ..., second: ...}}`.")
        return dict(zip(names, entries, strict=True))
    is_entry = key.count(".") == (1 if key.startswith("model.") else 2)
    return {"class_path": value} if is_entry and value and isinstance(value, str) else value


def read_own_code(values: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each of OWN_CODE_KEYS, from flat keys such as `loss.extra.pull.weight`."""
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *parents, last = key.split(".")
        branch = tree
        for name in parents:
            if not isinstance(branch.get(name), dict):
                branch[name] = {}
            branch = branch[name]
        # YAML reads 1e-3 as text.
        is_number = isinstance(value, str) and re.fullmatch(r"-?\d+\.?\d*e-?\d+", value)
        branch[last] = float(value) if is_number else branch.get(last, {}) if value == {} else value

    def entry(kind: type[OwnCode], key: str, fields: Any) -> OwnCode:
        try:
            code = kind(**fields)
            weight = getattr(code, "weight", 1)
            if type(code.class_path) is str and type(code.init_args) is dict and weight >= 0:
                return code
        except TypeError:
            pass
        weight = ", weight: 0.5" if kind is OwnLoss else ""
        raise UserError(f"{key} must be as in {{class_path: mine.Name{weight}, init_args: {{}}}}.")

    method = tree.get("model", {}).get("method")
    found: dict[str, Any] = {
        "model.method": entry(OwnCode, "model.method", method) if method else None
    }
    for section, kind in ("loss", OwnLoss), ("augment", OwnCode):
        key, named = f"{section}.extra", tree.get(section, {}).get("extra") or {}
        if not isinstance(named, dict) or not all(name.isidentifier() for name in named):
            raise UserError(f"{key} must name its entries, as in {{pull: mine.Pull}}.")
        found[key] = {name: entry(kind, f"{key}.{name}", v) for name, v in named.items() if v}
    return found
