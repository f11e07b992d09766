"""All tuning for CPUs. The rest of scnet calls these functions, and nothing behind them."""

from .conv import use_cpu_convs
from .features import HAS_BF16
from .memory import keep_freed_memory, return_freed_memory
from .products import dot_products

__all__ = ["HAS_BF16", "dot_products", "keep_freed_memory", "return_freed_memory", "use_cpu_convs"]
