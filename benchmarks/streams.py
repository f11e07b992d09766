"""A step of SCNet's three streams on `vit-cpu`, beside a step of its single view."""

from collections.abc import Callable
from functools import partial

import torch

from benchmarks.counts import RECIPES, step_flops
from benchmarks.measuring import in_turns, seconds
from benchmarks.models import new_method, noise_batch
from scnet.cli.output import print_table
from scnet.config import Config
from scnet.device import device_name, pick_device, training_dtype
from scnet.runtime.cpu import keep_freed_memory
from scnet.training.engine import Engine


def step_clock(config: Config, device: torch.device) -> Callable[[], float]:
    engine = Engine(new_method(config, 450, training_dtype(device)), config, device)
    batch = noise_batch(engine.method, config.batch.size)
    return partial(seconds, lambda: engine.step(batch, 0.0)["total"].item())


@keep_freed_memory(all_of_it=True)
def main() -> None:
    recipes = {name: config for name, config in RECIPES.items() if name.startswith("vit-cpu")}
    times = in_turns({name: step_clock(c, pick_device()) for name, c in recipes.items()}, 15)
    costs = {name: (times[name], step_flops(config, 450)) for name, config in recipes.items()}
    time, flops = costs["vit-cpu"]
    rows = (
        [n, f"{t:.3f} ({t / time:.2f}x)", f"{f / 1e9:.0f} ({f / flops:.2f}x)"]
        for n, (t, f) in costs.items()
    )
    print_table([device_name(pick_device()), "seconds a step", "GFLOP (counted)"], rows)


if __name__ == "__main__":
    main()
