"""A step of SCNet's three streams on `vit-cpu`, beside a step of its single view."""

import torch

from benchmarks.counts import RECIPES, step_flops
from benchmarks.measuring import seconds
from benchmarks.models import new_method, noise_batch
from scnet.cli.output import print_table
from scnet.config import Config
from scnet.device import device_name, pick_device, training_dtype
from scnet.runtime.cpu import keep_freed_memory
from scnet.training.engine import Engine


def step_seconds(config: Config, device: torch.device) -> float:
    engine = Engine(new_method(config, 450, training_dtype(device)), config, device)
    batch = noise_batch(engine.method, config.batch.size)
    return seconds(lambda: engine.step(batch, 0.0)["total"].item(), 9)


@keep_freed_memory(all_of_it=True)
def main() -> None:
    recipes = {
        n: c for n, c in RECIPES.items() if c.model.backbone == RECIPES["vit-cpu"].model.backbone
    }
    costs = {n: (step_seconds(c, pick_device()), step_flops(c, 450)) for n, c in recipes.items()}
    time, flops = costs["vit-cpu"]
    rows = (
        [n, f"{t:.3f} ({t / time:.2f}x)", f"{f / 1e9:.0f} ({f / flops:.2f}x)"]
        for n, (t, f) in costs.items()
    )
    print_table([device_name(pick_device()), "seconds a step", "GFLOP (counted)"], rows)


if __name__ == "__main__":
    main()
