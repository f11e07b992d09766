"""Starting and ending a command sooner. Only commands do this: it affects the whole process."""

import atexit
import gc
import os
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

COMPILER = "torch._dynamo.utils"
UNUSED = {"torch.nn.attention.varlen"}
"""Modules that import the compiler, and that timm does without if they are missing."""


def spare_full_collections() -> None:
    """Each walks all that torch and MLflow have imported: seconds, at the start and at the exit."""
    gc.set_threshold(50_000, 20, 1000)
    atexit.register(skip_last_collection)


def skip_last_collection() -> None:
    gc.freeze()
    if "triton" in sys.modules:  # the last thing that it does is list uncollected objects as leaks
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


class Deferred(ModuleType):
    """Stands in for torch's compiler, and imports it once anything of it is used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(COMPILER) is self:
            del sys.modules[COMPILER]
        return getattr(import_module(COMPILER), name)

    def is_compile_supported(self, device_type: str) -> bool:
        return self.__getattr__("is_compile_supported")(device_type)


def import_timm_quickly() -> None:
    """Without torch's compiler, which takes longer to import than all the rest.

    torchvision imports it for one function, and timm to mark one method as not to be compiled.
    """
    import torch

    stand_in = sys.modules.setdefault(COMPILER, Deferred(COMPILER))
    disable = torch.compiler.disable
    if isinstance(stand_in, Deferred):
        vars(torch.compiler)["disable"] = lambda function=None, **_: function or (lambda each: each)
    hidden: dict[str, Any] = dict.fromkeys(UNUSED - sys.modules.keys())
    sys.modules.update(hidden)
    try:
        import_module("timm")
    finally:
        for name in hidden:
            del sys.modules[name]
        vars(torch.compiler)["disable"] = disable
        if isinstance(sys.modules.get(COMPILER), Deferred):
            del sys.modules[COMPILER]
