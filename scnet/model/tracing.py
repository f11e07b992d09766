"""Turning a method's own head into a `GraphHead`, which a model file can hold."""

import warnings
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from scnet.errors import UserError, first_line
from scnet.runtime.graph_head import GraphHead, Step
from scnet.runtime.pooling import Features


class OnTensors(nn.Module):
    def __init__(self, head: nn.Module, grid: tuple[int, int]) -> None:
        super().__init__()
        self.head, self.grid = head, grid

    def forward(self, maps: Tensor, token: Tensor | None = None) -> tuple[Tensor, ...]:
        parts = self.head(Features(maps, token, self.grid))
        return (parts,) if isinstance(parts, Tensor) else tuple(parts)


def trace_head(head: nn.Module, example: Features) -> GraphHead:
    """`head` takes `Features` like `example`, and gives a tensor (N, D) or a list of them."""
    module = OnTensors(deepcopy(head).cpu().eval().requires_grad_(False), example.grid)
    # A batch of 1 would be fixed at 1.
    inputs = tuple(torch.ones(2, *t.shape[1:]) for t in example[:2] if isinstance(t, Tensor))
    try:
        parts = module(*inputs)
        if any(part.dim() != 2 for part in parts):
            raise ValueError("it must give a tensor (N, D), or a list of them")
        with warnings.catch_warnings(action="ignore"):
            shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs)
            program = torch.export.export(module, inputs, dynamic_shapes=shapes)
            return as_graph_head(program.run_decompositions(), sum(p.shape[1] for p in parts))
    except Exception as error:  # torch.export raises types of its own
        raise UserError(
            f"The head {type(head).__name__} cannot be saved: {first_line(error)}. It must trace "
            "with torch.export, for any batch size."
        ) from None


def as_graph_head(program: Any, length: int) -> GraphHead:
    def encode(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [encode(each) for each in argument]
        if isinstance(argument, torch.fx.Node):
            return {"value": argument.name}
        if argument is None or isinstance(argument, int | float | str):
            return argument
        return {"torch": str(argument).removeprefix("torch.")}

    values, signature = program.state_dict | program.constants, program.graph_signature
    constants = {s.arg.name: values[s.target].detach() for s in signature.input_specs if s.target}
    steps: list[Step] = [
        (
            node.name,
            str(node.target) if str(node.target).startswith("aten.") else node.target.__name__,
            encode(node.args),
            {key: encode(value) for key, value in node.kwargs.items()},
        )
        for node in program.graph.nodes
        if node.op == "call_function" and node.users  # assertions have no users
    ]
    return GraphHead(steps, list(signature.user_outputs), length, constants)
