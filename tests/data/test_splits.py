import pyarrow as pa

from scnet.data.splits import draw_queries, make_splits
from scnet.data.stores import Stores


def people(table):
    return set(table["identity"].to_pylist())


def test_holdout_keeps_whole_identities_out_of_training(store):
    splits = make_splits(Stores([store.path]), 0.25)
    held = people(splits.val[""].query)
    assert len(held) == 3 and not held & people(splits.train)
    assert len(splits.train) + len(splits.val[""].query) + len(splits.val[""].gallery) == 72
    assert make_splits(Stores([store.path]), 0).val == {}


def test_one_image_of_each_identity_camera_and_outfit_is_a_query():
    images = pa.table({"identity": [*"aaaaa"], "camera": [*"11221"], "outfit": [*"xxxxy"]})
    assert draw_queries(images).tolist() == [True, False, True, False, True]


def test_an_identity_with_one_image_a_camera_still_gets_a_gallery():
    images = pa.table(
        {"identity": [*"aabb"], "camera": [*"1212"], "outfit": pa.nulls(4, pa.string())}
    )
    assert draw_queries(images).tolist() == [True, False, True, False]
