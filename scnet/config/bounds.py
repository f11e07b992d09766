"""Number types with bounds. jsonargparse checks them, and names them in `--help`."""

from math import inf
from typing import TYPE_CHECKING, Any

from jsonargparse.typing import register_type


def bounded(kind: type, low: float, high: float = inf) -> Any:
    span = f"from {low:g} to {high:.10g}" if high < inf else f"of {low:g} or more"
    name = f"{'an integer' if kind is int else 'a number'} {span}"

    def convert(value: Any) -> float:
        if isinstance(value, bool) or not low <= (number := float(value)) <= high:
            raise ValueError("it is out of range")
        if kind(number) != number:
            raise ValueError("it is not whole")
        return kind(number)

    bounded_type = type(name, (kind,), {"__module__": "builtins"})
    register_type(bounded_type, kind, convert, type_check=lambda *_: False)
    return bounded_type


if TYPE_CHECKING:
    Share = float
    Part = float
    Weight = float
    Rate = float
    Scale = float
    Seconds = float
    Side = int
    Threads = int
    People = int
    Instances = int
    Count = int
    Layers = int
    Seed = int
else:
    Share, Part = bounded(float, 0, 1), bounded(float, 0, 0.9)
    Weight, Rate = bounded(float, 0, 1e6), bounded(float, 1e-12, 10)
    Scale, Seconds = bounded(float, 1), bounded(float, 1, 86400)
    Side, Threads = bounded(int, 16, 2048), bounded(int, 1, 256)
    People, Instances = bounded(int, 2, 65536), bounded(int, 1, 1024)
    Count, Layers, Seed = bounded(int, 1), bounded(int, 0, 256), bounded(int, 0, 2**32)
