"""Saving and resuming the paper's model with its optimiser, beside torch.save."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.measuring import apart, seconds
from benchmarks.models import new_method, noise_batch
from scnet.cli.output import print_table
from scnet.config import load_config
from scnet.device import pick_device
from scnet.storage.files import flush
from scnet.storage.tensors import snapshot
from scnet.training.checkpoints import Checkpoint, Checkpoints
from scnet.training.engine import Engine


def time_checkpoint(identities: int, folder: Path) -> list[str]:
    """The images are small, since a checkpoint does not depend on them."""
    config = load_config(overrides={"data": {"height": 32, "width": 16}, "train.compile": False})
    engine = Engine(new_method(config, identities), config, pick_device())
    batch = noise_batch(engine.method, 8)
    engine.step(batch, 0.0)

    def save_plainly() -> None:
        torch.save([engine.method.state_dict(), engine.optimizer.state_dict()], plain)
        flush(plain)

    def save() -> None:
        checkpoints.save(Checkpoint(1, snapshot(engine.state()), None))

    def resume() -> None:
        checkpoint = checkpoints.newest()
        assert checkpoint
        engine.load(checkpoint.tensors, batch)

    plain, checkpoints = folder / "plain.pt", Checkpoints(folder)
    calls = save, checkpoints.wait, resume, save_plainly
    for _ in range(2):  # the first round warms up
        times = [seconds(call) for call in calls]
    size = f"{plain.stat().st_size / 1e9:.1f} GB"
    return [f"{identities:,}", size, *(f"{time:.2f} s" for time in times)]


def main() -> None:
    rows = []
    for identities in 450, 100_000:
        with TemporaryDirectory() as scratch:
            rows.append(apart(partial(time_checkpoint, identities, Path(scratch))))
    titles = "the loop waits", "written beside it", "resuming", "torch.save"
    print_table(["identities", "size", *titles], rows)


if __name__ == "__main__":
    main()
