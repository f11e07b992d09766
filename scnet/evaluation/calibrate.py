"""The score below which a match means "not in the gallery", found on validation people."""

import numpy as np
import pyarrow as pa
import torch

from scnet.data.protocol import Retrieval
from scnet.data.seen import digests, is_of, people_among
from scnet.data.splits import draw_queries
from scnet.data.store import Store
from scnet.data.stores import Stores
from scnet.device import explained
from scnet.errors import UserError
from scnet.evaluation.evaluate import evaluator_for
from scnet.evaluation.lineage import trained_on
from scnet.evaluation.open_set import OpenSet
from scnet.evaluation.ranking import compare
from scnet.model.saved import Model
from scnet.runtime.cpu import keep_freed_memory


def validation_people(store: Store, seen: np.ndarray) -> Retrieval:
    """Those of its validation set, or else of its training set, whom the model has not seen."""
    query, gallery = store.split("val_query"), store.split("val_gallery")
    if not len(query):
        images = store.split("train")
        is_query = draw_queries(images, store.protocol.video) if len(images) else np.zeros(0, bool)
        query, gallery = images.filter(is_query), images.filter(~is_query)
    tested = pa.concat_tables([store.split("query"), store.split("gallery")])
    known = people_among(
        pa.concat_tables([query, gallery, store.split("train")]), np.r_[seen, digests(tested)]
    )
    split = Retrieval(query, gallery, store.protocol).filter(lambda side: ~is_of(side, known))
    if not split.can_be_scored():
        raise UserError(
            f"{store.path} has no validation people whom the model has not trained on. Train with "
            "`--data.holdout 0.2`, or name a store of other people. Test people are never used."
        )
    return split


@explained("Calibration")
@keep_freed_memory()
def calibrate(
    model: Model,
    stores: Stores,
    false_alarms: float,
    gallery_people: int | None,
    device: torch.device,
    dtype: torch.dtype | None = None,
) -> dict[str, object]:
    split = validation_people(stores.named[""], trained_on(model, stores))
    query, gallery = evaluator_for(stores, device, dtype=dtype).features(model.encoder, split)
    return OpenSet.of(compare(query, gallery), split).calibrate(false_alarms, gallery_people)
