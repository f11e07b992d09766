import io
import shutil

import numpy as np
import pytest
from PIL import Image

from scnet.data.labels import Label
from scnet.data.prepare.ingest import Reader
from scnet.data.prepare.layouts.records import Record
from scnet.data.prepare.masks import SCHEMES
from scnet.data.prepare.parsing import parse
from scnet.data.prepare.parsing.names import table_by_name
from scnet.data.store import Store
from scnet.errors import UserError
from tests.schp import schp_graph

LIP = (
    "Background Hat Hair Glove Sunglasses Upper-clothes Dress Coat Socks Pants Jumpsuits Scarf "
    "Skirt Face Left-arm Right-arm Left-leg Right-leg Left-shoe Right-shoe"
)
FASHN = (
    "background face hair top dress skirt pants belt bag hat scarf glasses arms hands legs feet "
    "torso jewelry"
)


def test_labels_are_mapped_by_name_and_never_by_count():
    assert table_by_name(LIP.split(), "p") == SCHEMES["lip"]
    fashn = table_by_name(FASHN.split(), "p")
    assert len(fashn) == len(SCHEMES["atr"]) and fashn[3:5] == bytes(
        [Label.UPPER_CLOTHES, Label.DRESS]
    )
    with pytest.raises(UserError, match="LABEL_0"):
        table_by_name([f"LABEL_{n}" for n in range(18)], "p")
    with pytest.raises(UserError, match="no label for: clothes"):
        table_by_name(["background", "head", "torso", "arms", "legs", "feet"], "p")


@pytest.fixture
def flags(tmp_path):
    """A folder of images, tall and wide, with the masks that `schp_graph` should give them."""
    expected = {}
    for name, shape in (
        ("a/tall.png", (120, 40)),
        ("b/wide.png", (50, 90)),
        ("b/big.png", (1500, 700)),
    ):
        labels = np.zeros(shape, np.uint8)
        labels[: shape[0] // 4, : shape[1] // 2], labels[shape[0] // 2 :] = Label.HEAD, Label.PANTS
        pixels = np.dstack([labels == Label.HEAD, labels > 99, labels == Label.PANTS]) * np.uint8(
            255
        )
        (tmp_path / "flags" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "flags" / name)
        expected[name] = labels
    return tmp_path / "flags", expected


ATR = "input.1", ["coarse", "fused"], 18, [1, 3, 512, 512]


@pytest.mark.parametrize("signature", [ATR, ("pixel_values", ["logits"], 20, ["n", 3, "h", "w"])])
def test_both_kinds_of_schp_export_give_masks_in_place(flags, tmp_path, signature):
    masks, problems = parse(flags[0], tmp_path / "out", schp_graph(tmp_path / "p.onnx", *signature))
    assert not problems and masks.keys() == flags[1].keys()
    for name, expected in flags[1].items():
        assert (np.asarray(Image.open(tmp_path / "out" / name)) == expected).mean() > 0.98


def test_parsing_resumes_and_names_the_images_that_it_could_not_read(flags, scnet, tmp_path):
    folder, graph = flags[0], schp_graph(tmp_path / "p.onnx", *ATR)
    (folder / "b/cut.jpg").write_bytes(b"\xff\xd8")
    words = "parse", folder, folder / "parsed", "--parser", graph
    first = scnet(*words)
    assert first.status == 2 and "b/cut.jpg" in first.err and first.out.startswith("3 masks")
    (folder / "b/cut.jpg").unlink()
    (folder / "parsed/a/tall.png").unlink()
    second = scnet(*words)
    assert (
        second.status == 0 and "2 masks are in" in second.err and "parsing 1 images" in second.err
    )


def test_masks_never_land_on_other_files(flags, tmp_path):
    folder, graph = flags[0], schp_graph(tmp_path / "p.onnx", *ATR)
    before = (folder / "a/tall.png").read_bytes()
    with pytest.raises(UserError, match="could overwrite"):
        parse(folder, folder, graph)
    (folder / "b/m.csv").write_text(f"path,identity\n{folder}/a/tall.png,1\n../b/wide.png,2\n")
    masks, _ = parse(folder / "b/m.csv", tmp_path / "out", graph)
    assert sorted(masks.values()) == [f"{tmp_path}/out/a/tall.png", f"{tmp_path}/out/b/wide.png"]
    assert (folder / "a/tall.png").read_bytes() == before
    with pytest.raises(UserError, match="holds masks of"):
        parse(folder, tmp_path / "out", schp_graph(tmp_path / "other.onnx", *ATR))


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        (("input.1", ["x", "y"], 7, [1, 3, 512, 512]), "7 labels"),
        (("x", ["y"], 18, [1, 3, 8, 8]), "takes `x`"),
    ],
)
def test_another_onnx_graph_is_refused(flags, tmp_path, signature, message):
    with pytest.raises(UserError, match=message):
        parse(flags[0], tmp_path / "out", schp_graph(tmp_path / "p.onnx", *signature))


def test_a_parser_that_cannot_be_had_is_named(flags, tmp_path):
    with pytest.raises(UserError, match="nobody/nothing could not be loaded"):
        parse(flags[0], tmp_path / "out", "nobody/nothing")


def test_real_photos_with_no_masks_are_parsed_and_train_scnet(shared, scnet, tiny_file, tmp_path):
    shutil.unpack_archive(shared / "data/viper.zip", viper := tmp_path / "viper")
    header, *rows = (viper / "manifest.csv").read_text().splitlines()
    (viper / "manifest.csv").write_text(
        "\n".join(r.rpartition(",")[0] for r in [header, *rows[:40]])
    )
    known = (viper / "masks").rename(tmp_path / "known")

    assert (
        scnet("prepare", viper, tmp_path / "store", "--parser", shared / "data/parser").status == 0
    )
    store, agreement = Store(tmp_path / "store"), []
    for entry in store.split("train").to_pylist():
        ours = np.asarray(Image.open(io.BytesIO(store.encoded("mask", [entry["row"]])[0])))
        theirs = np.asarray(Image.open(known / entry["path"][7:].replace(".jpg", ".png")))
        agreement.append((ours == np.frombuffer(SCHEMES["atr"], np.uint8)[theirs]).mean())
    assert np.mean(agreement) > 0.97
    assert (
        scnet(
            "train", "--config", tiny_file(), "--data.store", store.path, "--out", tmp_path / "run"
        ).status
        == 0
    )


def test_masks_follow_their_images_when_two_folders_are_swapped(flags, scnet, tmp_path):
    folder, graph = flags[0], schp_graph(tmp_path / "p.onnx", *ATR)
    Image.open(folder / "a/tall.png").rotate(180).save(folder / "b/tall.png")
    before, _ = parse(folder, tmp_path / "out", graph)
    upright = np.asarray(Image.open(before["a/tall.png"]))
    for old, new in ("a", "c"), ("b", "a"), ("c", "b"):
        (folder / old).rename(folder / new)
    reader, record = Reader(str(folder), "scnet", False), Record("a/tall.png", "train", "a")
    _, (problem,) = reader([record._replace(mask=before["a/tall.png"])])
    assert "made for another image" in problem.cause
    after, _ = parse(folder, tmp_path / "out", graph)
    assert np.array_equal(Image.open(after["b/tall.png"]), upright)


def test_a_folder_of_masks_for_other_images_is_refused(flags, scnet, tmp_path):
    parse(flags[0], tmp_path / "out", schp_graph(tmp_path / "p.onnx", *ATR))
    other = shutil.copytree(flags[0], tmp_path / "other")
    for path in other.glob("*/*.png"):
        Image.open(path).rotate(180).save(path)
    result = scnet(
        "prepare", other, tmp_path / "store", "--masks", tmp_path / "out", "--test-share=0"
    )
    assert result.status == 2 and "masks of other images" in result.err


def test_a_name_of_252_bytes_gets_its_mask(flags, tmp_path):
    name = f"a/{'é' * 124}.png"
    (flags[0] / "a/tall.png").rename(flags[0] / name)
    parse(flags[0], tmp_path / "out", schp_graph(tmp_path / "p.onnx", *ATR))
    assert (tmp_path / "out" / name).exists()
