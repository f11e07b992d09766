from pathlib import Path

from benchmarks.models import new_method
from scnet.config import flatten, load_config
from scnet.config.sources import read_yaml
from scnet.distributed.process_group import join
from scnet.storage.tensors import snapshot
from scnet.training.run import Run

VIT = flatten(read_yaml("vit-cpu")) | {
    "model.backbone": "test_vit",
    "data.height": 64,
    "data.width": 32,
    "batch.identities": 4,
    "train.steps": 9,
}
EVERYTHING = VIT | {
    "model.streams": ["raw", "head", "black"],
    "model.black_patches": 0.5,
    "model.patch_dropout": 0.25,
    "model.drop_path": 0.3,
    "loss.soft_margin": True,
    "loss.softmax_margin": 0.2,
    "loss.cal": 1,
    "optimizer.average": 0.9,
}
CENTRE = {
    "class_path": "examples.centre_loss.CentreLoss",
    "weight": 0.01,
    "init_args": {"spread": 0.2},
}
EXAMPLES = {"loss.extra": {"centre": CENTRE}, "augment.extra": ["examples.greyscale.Greyscale"]}
PARTS = {"model.method": "examples.part_based.PartBased"}


def method_for(changes=None, identities=3, size=(64, 32), **options):
    """An untrained method on a tiny backbone."""
    base = {"model.backbone": "test_resnet", "data.height": size[0], "data.width": size[1]}
    return new_method(load_config(base, changes or {}), identities, **options)


def gradients(config, placement):
    with join(config.train, placement) as ranks:
        run = Run(config, Path("unused"), ranks)
        engine = run.build_engine()
        for batch in run.data.batches(0, 2):
            engine.step(batch, 0.0)
        return snapshot((n, t) for n, t in engine.state() if n.endswith(("exp_avg", "running_var")))
