"""The folders that commands write. One that lies inside a data folder is not read as data."""

from scnet.files import FolderFormat, Format

STORE = FolderFormat("store.json", Format("scnet-store", 1))
MASKS = FolderFormat("masks.json", Format("scnet-masks", 1, ("images", "parser")))
RUN = FolderFormat(
    "run.json",
    Format("scnet-run", 1, ("id", "fingerprint", "config")),
    (
        "config.yaml",
        "metrics.json",
        "history.jsonl",
        "jobs.txt",
        "checkpoints",
        "model.safetensors",
        "ancestors.safetensors",
    ),
)
SWEEP = FolderFormat("sweep.json", Format("scnet-sweep", 1, ("id", "shared")))
DEMO = FolderFormat("demo.json", Format("scnet-demo", 1))

HEADERS = {kind.header: kind.format.name for kind in (STORE, MASKS, RUN, SWEEP, DEMO)}
