"""Training time and FLOPs to reach a score, on a store of real images.

The rivals are the paper's recipe, as the `cpu` preset, and a stock fine-tune of the same ViT.
`vit-cpu` then runs ever longer schedules, until it has passed both of their final test mAPs.
"""

from argparse import ArgumentParser
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import torch

from benchmarks.counts import step_flops, training_flops
from benchmarks.models import new_method, noise_batch
from benchmarks.stock_vit import STRIPES, StockViT, stock_config
from scnet.cli.output import print_table
from scnet.config import Config, load_config
from scnet.data.loading.augment import Augmentations
from scnet.device import device_name, pick_device, training_dtype
from scnet.evaluation.ranking import deciding_map
from scnet.runtime.cpu import keep_freed_memory, use_cpu_attention
from scnet.runtime.encoder import Encoder
from scnet.runtime.pooling import PooledHead, plain_neck
from scnet.training import train
from scnet.training.run import Run

LENGTHS = 20, 30, 45, 70, 100, 125, 150, 200, 250, 400


class Result(NamedTuple):
    name: str
    steps: int
    seconds: float
    flops: float
    map: float


def run_preset(name: str, config: Config) -> Result:
    with TemporaryDirectory() as out:
        scores, run = train(config, out)["test"], Run(config, Path(out))
        logged = [record for record in run.history.read()[0] if "lr" in record]
    ends = [0, *(record["step"] for record in logged)]
    steps = (later - earlier for earlier, later in pairwise(ends))
    seconds = sum(
        n * config.batch.size / r["samples_per_second"] for n, r in zip(steps, logged, strict=True)
    )
    flops = ends[-1] * step_flops(config, run.data.sampler.identities)
    return Result(name, ends[-1], seconds, flops, deciding_map(scores))


@keep_freed_memory(all_of_it=True)
def run_stock(store: str) -> Result:
    run = Run(config := stock_config(store), Path("unused"))
    data, steps = run.data, run.schedule.length
    torch.manual_seed(0)
    model = StockViT(config, data.sampler.identities, training_dtype(run.device)).to(run.device)
    if run.device.type == "cpu":
        use_cpu_attention(model, model.dtype)  # the lead should not be one that only a CPU has
    augment = Augmentations(config, data.changes_clothes).to(run.device)
    optimizer = model.optimizer()
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda n: run.schedule.rate(n + 1) / config.optimizer.lr
    )
    data.sampler.draw, began = augment.draw, perf_counter()
    for batch in data.batches(0, steps):
        optimizer.zero_grad()
        (loss := model(augment(batch))).backward()
        optimizer.step()
        schedule.step()
    loss.item()
    seconds = perf_counter() - began
    head = PooledHead("token", STRIPES, plain_neck((1 + STRIPES) * model.backbone.num_features))
    scores = data.evaluator(
        Encoder(model.backbone, model.inputs, head, config.size), data.splits.test
    )
    blank = noise_batch(new_method(config, 16).to("meta"), config.batch.size)
    flops = steps * training_flops(lambda: model.to("meta")(blank))
    return Result("stock DINOv2-S", steps, seconds, flops, deciding_map(scores))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("store", help="with masks and a test set")
    parser.add_argument("--paper", nargs="*", default=[], metavar="KEY=VALUE", help="for `cpu`")
    args = parser.parse_args()
    common = {"data.store": args.store, "tracking.uri": None, "train.checkpoint_every": 10**9}
    paper = load_config("cpu", common, dict(pair.split("=") for pair in args.paper))
    rivals, ours = [run_preset("the paper's recipe", paper), run_stock(args.store)], list[Result]()
    for steps in LENGTHS:
        ours.append(run_preset("vit-cpu", load_config("vit-cpu", common, {"train.steps": steps})))
        if ours[-1].map >= max(rival.map for rival in rivals):
            break
    rows = (
        [r.name, f"{r.steps}", f"{r.seconds:.1f}", f"{r.flops / 1e12:.1f}", f"{r.map:.1%}"]
        for r in rivals + ours
    )
    print_table([device_name(pick_device()), "steps", "seconds", "TFLOP (counted)", "mAP"], rows)
    for rival in rivals:
        if first := next((result for result in ours if result.map >= rival.map), None):
            time, flops = rival.seconds / first.seconds, rival.flops / first.flops
            print(f"to the mAP of {rival.name}: {time:.1f}x less time, {flops:.1f}x fewer FLOPs")


if __name__ == "__main__":
    main()
