import numpy as np
import pytest
import torch

from scnet.config import ModelConfig
from scnet.data.loading.augment import Erase, Recolour
from scnet.data.loading.batch import Batch
from scnet.errors import UserError
from scnet.model.backbone import build_backbone
from scnet.model.inputs import ERASE_FILL
from scnet.model.saved import load_model
from tests.builders import method_for


def test_resnet50_gives_the_papers_map():
    backbone = build_backbone(ModelConfig("resnet50.tv_in1k"), (384, 192), pretrained=False)
    images = torch.empty(2, 3, 384, 192, device="meta")
    assert backbone.to("meta").forward_features(images).shape == (2, 2048, 24, 12)
    assert all(
        conv.dilation == (1, 1)
        for conv in backbone.modules()
        if hasattr(conv, "dilation") and hasattr(conv, "weight")
    )


def test_missing_pretrained_weights_are_an_error():
    with pytest.raises(UserError, match="could not be loaded"):
        build_backbone(ModelConfig("resnet14t.c3_in1k"), (384, 192), pretrained=True)


def test_a_part_target_is_the_share_of_the_cell_that_it_covers():
    masks = torch.tensor([[[1, 1, 0, 10], [1, 9, 7, 8]]], dtype=torch.uint8)
    shares = method_for().inputs.part_shares(masks, (1, 2))
    assert shares.tolist() == [[[[0.75, 0.25, 0, 0], [0, 0, 0.25, 0.25]]]]


def test_erasing_fills_the_box_alone():
    inputs = method_for().inputs
    batch = Batch(inputs.mean.expand(2, 5, 4, 3), *[None] * 6)
    batch = Erase(1, (5, 4))(batch, torch.tensor([[1, 2, 3, 4], [2, 2, 2, 2]]))
    erased = inputs(batch.images, batch.hidden)
    expected = torch.zeros(2, 5, 4, 3)
    expected[0, 1:3, 2:4] = torch.tensor(ERASE_FILL)
    assert torch.equal(erased, expected)


def test_an_image_and_its_mirror_get_one_unit_embedding():
    encoder = method_for().encoder().eval()
    images = torch.randint(256, (3, 64, 32, 3), dtype=torch.uint8)
    torch.testing.assert_close(encoder(images), encoder(images.flip(2)))
    torch.testing.assert_close(encoder(images).norm(dim=1), torch.ones(3))


def test_a_model_file_with_a_flipped_bit_is_refused(finished, tmp_path):
    data = bytearray((finished / "model.safetensors").read_bytes())
    data[-100] ^= 1
    (tmp_path / "m.safetensors").write_bytes(data)
    with pytest.raises(UserError, match="damaged"):
        load_model(tmp_path / "m.safetensors")


def test_recolouring_changes_the_chosen_garments_alone_and_keeps_their_pattern():
    masks = torch.tensor([[[2, 2, 1], [4, 4, 0]]], dtype=torch.uint8)
    images = torch.tensor([[[100, 120, 7], [50, 60, 9]]], dtype=torch.uint8)[..., None].expand(
        -1, -1, -1, 3
    )
    paint = torch.tensor(
        [[[1, 0.5, 200, 30, 0], [0, 1, 9, 9, 9], [1, 1, 9, 9, 9], [1, 1, 9, 9, 9]]]
    )
    expected = images.float().clone()
    expected[0, 0, :2] = torch.tensor([[195, 25, 0], [205, 35, 5]])
    batch = Batch(images.float(), masks, torch.tensor([0]), *[None] * 4)
    torch.testing.assert_close(Recolour(1, np.array([True]))(batch, paint).images, expected)
    assert torch.equal(Recolour(1, np.array([False]))(batch, paint).images, images.float())
