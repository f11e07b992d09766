"""A method's own head, as data: a list of torch's core operators, and their constants.

A model file holds that list in place of the head's code, so opening it imports nothing.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .pooling import Features

ARITHMETIC = ("getitem", "add", "sub", "mul", "floordiv")
"""Python's operators that a graph uses on sizes and on tuples."""
NAMED_VALUES = torch.dtype | torch.memory_format | torch.layout

type Step = tuple[str, str, list[Any], dict[str, Any]]
"""The result's name, the operator's name, its arguments and its keyword arguments."""


def find_operator(name: str) -> Callable[..., Any]:
    """Such as `add` or `aten.add.Tensor`. Core operators compute, and touch no file."""
    if name in ARITHMETIC:
        return getattr(operator, name)
    match name.split("."):
        case ["aten", packet, overload]:
            found = getattr(getattr(torch.ops.aten, packet, None), overload, None)
            if torch.Tag.core in getattr(found, "tags", ()):
                return found  # type: ignore[return-value]
    raise ValueError(f"{name} is not one of torch's core operators")


class GraphHead(nn.Module):
    def __init__(
        self, steps: list[Step], outputs: list[str], length: int, constants: dict[str, Tensor]
    ) -> None:
        super().__init__()
        self.steps, self.outputs, self.length = steps, outputs, length
        for _, name, _, _ in steps:
            find_operator(name)
        for name, values in constants.items():
            self.register_buffer(name, values)

    def forward(self, features: Features) -> list[Tensor]:
        values: dict[str, Any] = dict(self.named_buffers(remove_duplicate=False))
        values["maps"] = features.maps.contiguous()
        values["token"] = None if features.token is None else features.token.contiguous()

        def decode(argument: Any) -> Any:
            if isinstance(argument, list):
                return [decode(each) for each in argument]
            if not isinstance(argument, dict):
                return argument
            if "value" in argument:
                return values[argument["value"]]
            named = vars(torch).get(argument["torch"])
            return named if isinstance(named, NAMED_VALUES) else features.maps.device

        for result, name, arguments, keywords in self.steps:
            options = {key: decode(value) for key, value in keywords.items()}
            values[result] = find_operator(name)(*decode(arguments), **options)
        return [values[name] for name in self.outputs]

    def describe(self) -> dict[str, object]:
        return {"steps": self.steps, "outputs": self.outputs, "length": self.length}
