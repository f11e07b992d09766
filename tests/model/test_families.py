import pytest
import timm
import torch
from torch import nn

from scnet.runtime.backbone import folded, run_backbone
from scnet.runtime.cpu import HAS_BF16
from tests.builders import method_for

RESNETS = (
    "resnet10t resnet18d resnext26ts seresnext26d_32x4d ecaresnet26t skresnet18 skresnext50_32x4d "
    "resnest14d res2net50_48w_2s resnetblur18 resnetaa34d resnet50_gn"
)
OTHERS = (
    "resnetv2_18 regnety_002 densenet121 efficientnet_b0 mobilenetv3_small_050 convnext_atto "
    "repvgg_a0 test_nfnet vgg11_bn deit_tiny_distilled_patch16_224 vit_tiny_patch16_224 "
    "test_vit eva02_tiny_patch14_224 swin_tiny_patch4_window7_224"
)


def unsettle(network):
    """Gives BatchNorm and LayerScale values as after training: new ones are near 1 or 0."""
    for norm in (m for m in network.modules() if isinstance(m, nn.BatchNorm2d)):
        for values in norm.weight.data, norm.running_var:
            values.uniform_(0.6, 1.2)
        for values in norm.bias.data, norm.running_mean:
            values.normal_(0, 0.1)
    for scale in (m for m in network.modules() if isinstance(m, timm.layers.LayerScale)):
        scale.gamma.data.uniform_(0.1, 0.5)
    return network.eval()


@pytest.mark.parametrize("name", [*RESNETS.split(), *OTHERS.split()])
def test_a_model_of_each_family_embeds_as_it_was_trained(name):
    torch.manual_seed(0)
    size = (112, 56) if "patch14" in name else (96, 64)
    plain = unsettle(method_for({"model.backbone": name}, size=size).encoder())
    images, encoder = torch.randint(256, (1, *size, 3), dtype=torch.uint8), plain.for_inference()
    torch.testing.assert_close(
        plain.tuned_for("cpu").encode(images), plain(images), rtol=0, atol=1e-4
    )
    torch.testing.assert_close(encoder.encode(images), plain(images), rtol=0, atol=1e-4)
    if isinstance(plain.backbone, timm.models.ResNet):
        assert encoder.features(images, torch.float32).grid == (6, 4)
        assert not isinstance(encoder.backbone.layer4[0].downsample[-1], nn.BatchNorm2d)


@pytest.mark.parametrize("name", ["resnet18", "resnet26", "resnet18d", "test_vit"])
@pytest.mark.parametrize(("dtype", "cosine"), [(torch.float32, 0.999999), (torch.bfloat16, 0.999)])
def test_a_tuned_model_embeds_a_batch_and_then_one_image_as_the_plain_one(name, dtype, cosine):
    if dtype == torch.bfloat16 and not HAS_BF16:
        pytest.skip("needs a CPU with bf16")
    torch.manual_seed(0)
    plain = unsettle(method_for({"model.backbone": name}, size=(96, 48)).encoder())
    images, tuned = (
        torch.randint(256, (8, 96, 48, 3), dtype=torch.uint8),
        plain.tuned_for("cpu", dtype),
    )
    for batch in images, images[:1]:
        assert (tuned.encode(batch) * plain(batch)).sum(1).min() > cosine


def test_a_backbone_that_folding_would_change_is_left_unfolded():
    backbone = unsettle(timm.create_model("test_resnet"))
    backbone.bn1.register_forward_hook(lambda module, inputs, output: -output)
    images = torch.randn(2, 32, 32, 3)
    torch.testing.assert_close(
        *(run_backbone(each, images, torch.float32).maps for each in (folded(backbone), backbone))
    )
