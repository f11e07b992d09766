import pytest

from scnet.config import flatten, presets
from scnet.data.prepare import prepare
from scnet.errors import UserError
from scnet.sweep.checks import settle
from scnet.sweep.spec import SWEEPS, Range, load_sweep
from scnet.sweep.trial import folder_name
from tests.builders import VIT


@pytest.mark.parametrize(
    ("name", "rows"),
    {
        "streams": 7,
        "losses": 5,
        "classifiers": 4,
        "loss-weights": 7,
        "recipes": 3,
        "vit-streams": 6,
        "search": 0,
    }.items(),
)
def test_each_shipped_sweep_passes_its_checks(tiny_file, tmp_path, name, rows):
    assert name in presets(SWEEPS)
    base = tiny_file(VIT if name.startswith("vit") else None)
    sweep = settle(load_sweep(name, base), 1, tmp_path)
    assert len({sweep.changed(changes) for changes in sweep.variants.values()}) == rows
    assert sweep.published.keys() <= sweep.variants.keys()
    assert (sweep.config.data.holdout > 0) == (name == "search")


def test_a_grid_multiplies_the_variants_and_options_override_the_base(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "base: {train: {epochs: 9}, loss.margin: 0.5}\n"
        "variants: {a: , b: {config: prcc, loss.part: 0}}\ngrid: {optimizer: {lr: [1e-3, 1e-4]}}"
    )
    sweep = load_sweep(tmp_path / "s.yaml", "cpu", overrides={"train.epochs": "2"})
    assert (
        len(sweep.variants) == 4
        and sweep.variants["b optimizer.lr=1e-3"]["loss.consistency"] == 0.1
    )
    config = flatten(sweep.changed(sweep.variants["b optimizer.lr=1e-4"]))
    assert [config[k] for k in ("train.epochs", "loss.margin", "loss.part", "optimizer.lr")] == [
        2,
        0.5,
        0,
        1e-4,
    ]


def test_a_range_is_whole_only_for_keys_that_are(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "search: {loss: {margin: {low: 0, high: 1}}, batch.identities: {low: 2, high: 8}}"
    )
    search = load_sweep(tmp_path / "s.yaml").search
    assert repr(list(search.values())) == repr([Range(0.0, 1.0), Range(2, 8)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variants: {a: {loss.prat: 0}}", "Did you mean loss.part"),
        ("variants: {a: {}, b: {train.epochs: 0}}", "For `b`: train.epochs is 0"),
        ("variants: {a: 3}", "must hold config keys"),
        ("varients: {a: {}}", "cannot have `varients"),
        ("base: {loss.part: 0}", "must have `variants`"),
        ("grid: {loss.part: 0}", "must be a list"),
        ("grid: {train.seed: [1, 2]}", "--seeds"),
        ("grid: {loss.margin: [1, 2]}", "sets loss.margin itself"),
        ("search: {optimizer.lr: {low: 0, high: 1, log: true}}", "above 0"),
        ("search: {augment.flip: {low: 0, high: 2}}", "augment.flip is 2"),
        ("search: {batch.identities: [4, 64]}", "needs 64 identities"),
        ("grid: {model.backbone: [resnet19]}", "resnet19"),
    ],
)
def test_a_faulty_sweep_is_refused_before_anything_starts(
    scnet, tiny_file, tmp_path, text, message
):
    (tmp_path / "s.yaml").write_text(text)
    result = scnet(
        "sweep",
        tmp_path / "s.yaml",
        "--out",
        tmp_path / "out",
        "--loss.margin=0.2",
        "--config",
        tiny_file(),
    )
    assert result.status == 2 and message in result.err
    assert not (tmp_path / "out").exists()


def test_a_store_without_test_masks_is_refused_for_the_variant_that_needs_them(
    figures, tiny_file, tmp_path
):
    header, *lines = figures.read_text().splitlines()
    rows = [line if ",train," in line else line.rpartition(",")[0] for line in lines]
    for folder in "images", "masks":
        (tmp_path / folder).symlink_to(figures.parent / folder)
    (tmp_path / "m.csv").write_text("\n".join([header, *rows]))
    store = prepare(tmp_path / "m.csv", tmp_path / "store")
    with pytest.raises(UserError, match=r"For `head`: .* masks at test time"):
        settle(load_sweep("streams", tiny_file({"data.store": str(store.path)})), 1, tmp_path)


def test_variants_get_safe_and_different_folders():
    names = [folder_name(variant) for variant in ("../up", "a b", "a/b", "A_b", "a_b", "x" * 300)]
    assert len(set(names)) == 6 and all(
        "/" not in n and n[0] != "." and len(n) < 100 for n in names
    )
