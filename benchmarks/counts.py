"""What can be counted with no GPU: a step's FLOPs and memory, and its kernels for an H100.

The last needs `tools/lower_for_gpu.py` in $SCNET_SHARED_DIR, and takes some minutes.
"""

import os
import runpy
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.profiler import profile
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.literal import LiteralSCNet
from benchmarks.models import new_method, noise_batch
from scnet.cli.output import print_table
from scnet.config import Config, load_config
from scnet.data.loading.batch import Batch
from scnet.training.engine import Engine

STREAMS = {"model.streams": ["raw", "head", "black"]}
RECIPES = {
    "ltcc": load_config("ltcc"),
    "cpu": load_config("cpu"),
    "cpu plus": load_config("cpu", "plus"),
    "vit-cpu": load_config("vit-cpu"),
    "vit-cpu, raw and head streams": load_config("vit-cpu", {"model.streams": ["raw", "head"]}),
    "vit-cpu, three streams": load_config("vit-cpu", STREAMS),
    "vit-cpu, few black patches": load_config("vit-cpu", STREAMS, {"model.black_patches": 0.25}),
    "vit": load_config("vit"),
}


def training_flops(loss: Callable[[], Tensor]) -> int:
    with FlopCounterMode(display=False) as counter:
        loss().backward()
    return counter.get_total_flops()


def step_flops(config: Config, identities: int) -> int:
    method = new_method(config, identities).to("meta")
    return training_flops(lambda: method(noise_batch(method, config.batch.size))["total"])


def peak_bytes(config: Config, identities: int) -> int:
    """Of all tensors during the second eager bf16 step, counted on the CPU."""
    with profile(profile_memory=True) as trace:
        engine = Engine(new_method(config, identities, torch.bfloat16), config, torch.device("cpu"))
        for _ in range(2):
            engine.step(noise_batch(engine.method, config.batch.size), 0.0)
    events = [e for e in trace.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())))


class UnderAutocast(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *inputs: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return self.module(*inputs)


class OnTensors(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.method = new_method(config, 450, torch.bfloat16)

    def forward(self, images: Tensor, masks: Tensor, identity: Tensor, erase: Tensor) -> Tensor:
        batch = Batch(images, masks, identity, identity, identity, identity, {"erase": erase})
        return self.method(batch)["total"]


def count_kernels(tool: Path) -> None:
    lower, ours = runpy.run_path(str(tool))["lower"], OnTensors(config := RECIPES["ltcc"])
    batch = noise_batch(ours.method, config.batch.size, config.batch.instances)
    views = [batch.images.permute(0, 3, 1, 2).float() for _ in range(2)]
    stock = UnderAutocast(LiteralSCNet(config, 450)).to(memory_format=torch.channels_last)
    steps = {
        "scnet": lower(ours, *batch[:3], batch.draws["erase"]),
        "compiled stock": lower(stock, *views, *batch[1:3]),
    }
    for name, passes in steps.items():
        print(name, *(part._replace(source="") for part in passes))


def main() -> None:
    rows = ([name, f"{step_flops(config, 450) / 1e9:,.0f}"] for name, config in RECIPES.items())
    print_table(["450 identities", "GFLOP a step"], rows)
    print(f"peak memory of `vit`: {peak_bytes(RECIPES['vit'], 450) / 2**30:.1f} GiB")
    tool = Path(os.environ.get("SCNET_SHARED_DIR", "../shared"), "tools/lower_for_gpu.py")
    if tool.exists():
        count_kernels(tool)


if __name__ == "__main__":
    main()
