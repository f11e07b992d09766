import json
import shutil

import pytest

from scnet.data import store as store_module
from scnet.data.prepare import prepare
from scnet.data.store import Store
from scnet.errors import UserError


def test_jpegs_are_stored_byte_for_byte_across_shards(figures, store, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "SHARD_BYTES", 1)
    monkeypatch.setattr("scnet.data.prepare.ingest.CHUNK_IMAGES", 25)
    sharded = prepare(figures, tmp_path / "store")
    assert len(list(sharded.path.glob("shard-*"))) == 5
    assert sharded.fingerprint == store.fingerprint
    paths = sharded.index["path"].to_pylist()
    for path, stored in zip(paths, sharded.encoded("image", range(len(paths))), strict=True):
        assert stored.tobytes() == (figures.parent / path).read_bytes()


@pytest.mark.parametrize("folder", ["images", "masks"])
def test_the_fingerprint_follows_the_content(figures, store, tmp_path, folder):
    source = shutil.copytree(figures.parent, tmp_path / "copy")
    first, second, *_ = sorted((source / folder).iterdir())
    shutil.copy(first, second)
    assert prepare(source, tmp_path / "store").fingerprint != store.fingerprint


@pytest.mark.parametrize("name", ["store.json", "index.arrow", "shard-00000.arrow"])
@pytest.mark.parametrize("harm", ["cut", "gone"])
def test_a_damaged_store_is_named_as_such(store, tmp_path, name, harm):
    path = shutil.copytree(store.path, tmp_path / "store") / name
    path.unlink() if harm == "gone" else path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(UserError, match="is damaged"):
        Store(path.parent)


@pytest.mark.parametrize("column", ["image", "mask"])
def test_a_flipped_bit_is_found_by_whatever_reads_it(store, scnet, tiny_file, tmp_path, column):
    shard = shutil.copytree(store.path, tmp_path / "store") / "shard-00000.arrow"
    data = bytearray(shard.read_bytes())
    data[data.index(store.encoded(column, [3])[0].tobytes()) + 100] ^= 1
    shard.write_bytes(data)
    training = "train", "--config", tiny_file(), "--out", tmp_path / "run", "--data.store"
    for words in ["inspect"], training:
        result = scnet(*words, shard.parent)
        assert result.status == 2 and f"damaged: the {column} for images/0000_1_0.jpg" in result.err


def test_a_store_from_a_newer_release_is_named_as_such(store, tmp_path):
    header = shutil.copytree(store.path, tmp_path / "store") / "store.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"version": 9}))
    with pytest.raises(UserError, match=r"version 9 .* Upgrade"):
        Store(header.parent)
