"""A pretended GPU, for finding tensors on the wrong device.

torch's FakeTensorMode holds no values, so it stops at the first one that is read. Here tensors stay
on the CPU with their values, and a mark on their storage says that they are on the GPU. They obey
CUDA's rules: they mix with no CPU tensor but a scalar or an index, and numpy cannot read them.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}


def on_gpu(tensor):
    return not tensor.is_mkldnn and getattr(tensor.untyped_storage(), "on_gpu", False)


def marked(value):
    if isinstance(value, Tensor):
        value.untyped_storage().on_gpu = True
    return value


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


class FakeGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls_on_gpu = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        given = tensors_in((args, kwargs))
        gpu = any(map(on_gpu, given))
        if name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False} if gpu else {}
            return answers.get(getattr(func.__self__, "__name__", ""), func(*args))
        if name in ("to", "cpu"):
            return self.move(func, args, kwargs)
        if name == "pin_memory":
            return args[0]
        if name == "_parse_to":
            return func(*args, **kwargs)
        if gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("__getitem__", "__setitem__"):
            given = [args[0], *tensors_in(args[2:])] if on_gpu(args[0]) else given
        if gpu and name not in MAY_MIX and any(t.dim() and not on_gpu(t) for t in given):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            gpu, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", CPU
        result = func(*args, **kwargs)
        self.calls_on_gpu += gpu
        for tensor in tensors_in(result) if gpu and name not in MAY_MIX else ():
            marked(tensor)
        return result

    def move(self, func, args, kwargs):
        tensor, named = args[0], [a for a in args[1:] if isinstance(a, str | torch.device)]
        target = torch.device(named[0]).type if named else "cpu" if func is Tensor.cpu else None
        gpu = on_gpu(tensor) if target is None else target == "cuda"
        rest = tree_map(lambda a: CPU if isinstance(a, str | torch.device) else a, args[1:])
        result = func(tensor, *rest, **kwargs)
        result = result.clone() if gpu != on_gpu(tensor) else result
        return marked(result) if gpu else result
