import numpy as np
import pytest
import torch
from PIL import Image

from scnet.data.labels import CLOTHING
from scnet.data.loading.batch import BatchSpec
from scnet.data.loading.loader import Loader
from scnet.data.loading.sampler import PKSampler
from scnet.data.prepare import prepare
from tests.builders import method_for

CPU = torch.device("cpu")
DECODERS = ["dali", "torchvision"]


def decoded(store, config, decoder, device=CPU, steps=20):
    plan, size = PKSampler(store.split("train"), config), (config.data.height, config.data.width)
    batches = list(
        Loader(store, size, True, device, decoder).batches(plan[s] for s in range(steps))
    )
    assert len(batches) == steps
    return [
        torch.cat(column).cpu() for column in zip(*(batch[:4] for batch in batches), strict=True)
    ]


def assert_agree(ours, theirs, mean_gap):
    gap = (ours[0].float() - theirs[0].float()).abs()
    assert gap.mean() < mean_gap and (gap > 6).float().mean() < 0.002
    # A pixel whose centre falls exactly between two of the source's may take either.
    assert (ours[1] != theirs[1]).float().mean() < 0.02
    assert torch.equal(ours[2], theirs[2]) and torch.equal(ours[3], theirs[3])


@pytest.mark.parametrize("size", [(64, 32), (192, 96)])
def test_the_two_decoders_agree(store, tiny, size):
    config = tiny({"data.height": size[0], "data.width": size[1]})
    assert_agree(*(decoded(store, config, name) for name in DECODERS), mean_gap=0.6)


@pytest.mark.gpu
@pytest.mark.parametrize("decoder", DECODERS)
def test_nvjpeg_agrees_with_dali_on_the_cpu(store, tiny, decoder):
    on_gpu = decoded(store, tiny(), decoder, torch.device("cuda", 0))
    assert_agree(on_gpu, decoded(store, tiny(), "dali"), mean_gap=1.0 if decoder == "dali" else 2.0)


@pytest.mark.parametrize("decoder", DECODERS)
def test_evaluation_sees_what_pillow_would(store, figures, decoder):
    rows = np.arange(5)
    (batch,) = Loader(store, (64, 32), False, CPU, decoder, like_pillow=True).batches(
        [BatchSpec.plain(rows, (64, 32))]
    )
    for image, path in zip(batch.images, store.index["path"].to_pylist(), strict=False):
        expected = Image.open(figures.parent / path).resize((32, 64), Image.Resampling.BILINEAR)
        assert np.abs(image.numpy() - np.asarray(expected, int)).max() <= 2


@pytest.mark.parametrize("decoder", DECODERS)
def test_image_black_image_and_mask_stay_aligned_in_every_epoch(figures, tiny, tmp_path, decoder):
    # Each image is painted with its own mask, off centre, so that any slip or flip shows.
    lines = ["path,identity,split,mask"]
    for number, path in enumerate(sorted(figures.parent.glob("masks/*"))[:16]):
        labels = np.roll(np.asarray(Image.open(path).resize((160, 320), 0)), 30, axis=1)
        Image.fromarray(labels).save(tmp_path / f"m{number}.png")
        Image.fromarray(labels * 20 + 10).convert("RGB").save(tmp_path / f"{number}.png")
        lines.append(f"{number}.png,{number // 4},train,m{number}.png")
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    store = prepare(tmp_path / "manifest.csv", tmp_path / "store")

    config = tiny({"data.height": 384, "data.width": 192})
    images, masks, _, _ = decoded(store, config, decoder, steps=8)  # four epochs
    assert (images[..., 0] // 20 == masks).float().mean((1, 2)).min() > 0.95
    assert set(masks.unique().tolist()) <= set(np.unique(labels).tolist())
    black = method_for().inputs.black(images, masks)
    assert torch.equal(black[..., 0] == 0, torch.isin(masks, torch.tensor(list(CLOTHING))))
