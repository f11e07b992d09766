import pytest
import timm
import torch
from torch import nn

from scnet.config import ModelConfig
from scnet.model.backbone import ready_for_training
from scnet.model.network import SCNet
from scnet.model.saved import Model
from scnet.runtime.backbone import feature_maps, folded

RESNETS = (
    "resnet10t resnet18d resnext26ts seresnext26d_32x4d ecaresnet26t skresnet18 skresnext50_32x4d "
    "resnest14d res2net50_48w_2s resnetblur18 resnetaa34d resnet50_gn"
)
OTHERS = (
    "resnetv2_18 regnety_002 densenet121 efficientnet_b0 mobilenetv3_small_050 convnext_atto "
    "repvgg_a0 test_nfnet vgg11_bn deit_tiny_distilled_patch16_224 vit_tiny_patch16_224 "
    "eva02_tiny_patch14_224 swin_tiny_patch4_window7_224"
)


def unsettle(network):
    """Gives BatchNorm values as after training: a new one is the identity, or zero."""
    for norm in (m for m in network.modules() if isinstance(m, nn.BatchNorm2d)):
        for values in norm.weight.data, norm.running_var:
            values.uniform_(0.6, 1.2)
        for values in norm.bias.data, norm.running_mean:
            values.normal_(0, 0.1)
    return network.eval()


@pytest.mark.parametrize("name", [*RESNETS.split(), *OTHERS.split()])
def test_a_model_of_each_family_embeds_as_it_was_trained(name):
    torch.manual_seed(0)
    config, size = ModelConfig(name), (112, 56) if "patch14" in name else (96, 64)
    network = unsettle(SCNet(config, 3, size))
    ready_for_training(network.backbone, config, size)
    images = torch.randint(256, (1, *size, 3), dtype=torch.uint8)
    encoder = Model(network, "", 0).raw_stream().encoder()
    torch.testing.assert_close(encoder.encode(images), network.embed(images), rtol=0, atol=1e-4)
    if isinstance(network.backbone, timm.models.ResNet):
        assert feature_maps(encoder.backbone, images.float(), torch.float32).shape[1:3] == (6, 4)
        assert not isinstance(encoder.backbone.layer4[0].downsample[-1], nn.BatchNorm2d)


def test_a_backbone_that_folding_would_change_is_left_unfolded():
    backbone = unsettle(timm.create_model("test_resnet"))
    backbone.bn1.register_forward_hook(lambda module, inputs, output: -output)
    images = torch.randn(2, 32, 32, 3)
    torch.testing.assert_close(
        *(feature_maps(each, images, torch.float32) for each in (folded(backbone), backbone))
    )
