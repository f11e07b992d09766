import json

import numpy as np
import pytest
from PIL import Image

from scnet.data.prepare import prepare
from scnet.errors import UserError
from scnet.training import train
from scnet.training.run import Run


@pytest.fixture(scope="module")
def site(figures, tmp_path_factory):
    """Other images under the same labels, with no outfits and no masks."""
    root = tmp_path_factory.mktemp("site")
    for photo in figures.parent.glob("images/*"):
        person, outfit, camera = photo.stem.split("_")
        (root / "in" / str(int(person))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 - np.asarray(Image.open(photo))).save(
            root / f"in/{int(person)}/c{camera}_{outfit}.jpg"
        )
    return prepare(root / "in", root / "my site.2")


def test_people_are_kept_apart_and_each_store_is_scored(tiny, store, site, scnet, tmp_path):
    stores = [str(store.path), str(site.path)]
    recipe = {"model.streams": ["raw"], "augment.recolour": "auto", "data.holdout": 0.25}
    tracking = {"tracking.uri": f"sqlite:///{tmp_path}/mlflow.db", "tracking.register": "m"}
    config = tiny(recipe | tracking | {"data.store": stores, "train.max_steps": 4})
    data = Run(config, tmp_path / "run").data
    own = len(set(site.split("train")["identity"].to_pylist()))
    assert data.sampler.identities == 9 + own - round(own / 4) and data.changes_clothes.sum() == 9

    metrics = train(config, tmp_path / "run")
    assert {"figures/cloth_changing", "my_site_2/general"} <= metrics["val"].keys()
    assert json.loads(scnet("evaluate", tmp_path / "run", *stores, "--json").out) == metrics["test"]
    alone = json.loads(scnet("evaluate", tmp_path / "run", site.path, "--json").out)
    assert alone == {"general": metrics["test"]["my_site_2/general"]}
    promoted = scnet("promote", "models:/m/1", "--tracking.uri", tracking["tracking.uri"])
    assert "validation figures/cloth_changing+my_site_2/general mAP" in promoted.out


def test_one_stores_training_people_are_not_anothers_test_people(tiny, figures, store, tmp_path):
    drawn = prepare(
        figures.parent / "images", tmp_path / "drawn", pattern="{identity}_{outfit}_{camera}"
    )
    changes = {"model.streams": ["raw"], "data.store": [str(store.path), str(drawn.path)]}
    tests = Run(tiny(changes), tmp_path / "run").data.splits.test
    assert all(split.notes["left_out_people"] for split in tests.values())
    with pytest.raises(UserError, match="the same data"):
        Run(tiny({"data.store": [str(store.path)] * 2}), tmp_path / "run")
