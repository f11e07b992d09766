"""Making sure, before the first step, that all ranks are in the same run."""

from scnet.config import Config, flatten
from scnet.data.stores import Stores
from scnet.distributed.ranks import Ranks
from scnet.errors import UserError

LOCAL_KEYS = ("data.store", "data.workers", "tracking.")
"""These may differ from node to node."""


def check_agreement(ranks: Ranks, config: Config, stores: Stores, run_id: str | None) -> None:
    """`run_id` is that of the run folder as this rank sees it, if it sees one."""
    mine = {key: value for key, value in flatten(config).items() if not key.startswith(LOCAL_KEYS)}
    mine["the store's fingerprint"] = stores.fingerprint
    mine["the digest of added masks"] = [s.header.get("added_masks") for s in stores.named.values()]
    main, main_run = ranks.broadcast_object((mine, run_id))
    with ranks.sync_errors():
        for key, value in mine.items():
            if value != main.get(key):
                raise UserError(f"{key} is {value} here, but {main.get(key)} on rank 0.")
        if run_id not in (None, main_run):
            raise UserError(
                "This node has the run's folder, and rank 0's node does not. Make this the first "
                "node, or put `--out` on a file system that all nodes share."
            )
