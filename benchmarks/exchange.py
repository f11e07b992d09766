"""Bytes that each of two ranks sends in a step of the paper's model, counted on loopback.

The images are small, since what is sent depends on the weights and the batch alone. Nothing else
should be using loopback meanwhile.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from scnet.cli.output import print_table
from scnet.config import Config, load_config
from scnet.data.figures import draw_figures
from scnet.data.prepare import prepare
from scnet.distributed.launch import LOOPBACK, Placement, on_local_ranks
from scnet.distributed.process_group import join
from scnet.training.run import Run

STEPS = 2
VARIANTS: dict[str, dict[str, object]] = {
    "ddp": {},
    "ddp, BatchNorm over all ranks": {"train.sync_batchnorm": True},
    **{f"ZeRO {n}": {"train.engine": "deepspeed", "train.zero_stage": n} for n in range(3)},
}


def count(configs: list[Config], placement: Placement) -> list[float]:
    sent = []
    with join(configs[0].train, placement) as ranks:
        for config in configs:
            run = Run(config, Path("unused"), ranks)
            engine, readings = run.build_engine(), []
            for batch in run.data.batches(0, STEPS + 1):
                engine.step(batch, 0.0)
                ranks.any(False)
                readings.append(psutil.net_io_counters(pernic=True)[LOOPBACK].bytes_sent)
            sent.append((readings[-1] - readings[0]) / STEPS / ranks.size)
    return sent


def main() -> None:
    with TemporaryDirectory() as scratch:
        store = prepare(draw_figures(Path(scratch), 450, 0, outfits=1), Path(scratch, "store"))
        common = {
            "data": {"store": str(store.path), "height": 32, "width": 16},
            "train": {"device": "cpu", "sync_batchnorm": False},
            "model.pretrained": False,
        }
        configs = [load_config(overrides=common | changes) for changes in VARIANTS.values()]
        sent = on_local_ranks(2, partial(count, configs))
    print_table(
        ["", "MB a rank a step"],
        ([n, f"{b / 1e6:.1f}"] for n, b in zip(VARIANTS, sent, strict=True)),
    )


if __name__ == "__main__":
    main()
