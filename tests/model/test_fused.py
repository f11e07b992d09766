import os
import subprocess
import sys
from copy import deepcopy

import pytest
import torch
from timm.models.resnet import Bottleneck, ResNet

from scnet.model.fused import fuse_bottlenecks


def resnet(**options):
    torch.manual_seed(0)
    model = ResNet(Bottleneck, (3, 1, 1, 1), channels=(64, 64, 64, 64), **options)
    for name, weight in model.named_parameters():
        if weight.dim() == 1:
            weight.data.uniform_(-0.5, 0.5).add_(name.endswith("weight"))
    return model.to(memory_format=torch.channels_last)


def step(model, images, backend=None):
    torch.compiler.reset()
    forward = model.forward_features
    maps = (torch.compile(forward, backend=backend, fullgraph=True) if backend else forward)(images)
    maps.square().sum().backward()
    return {"maps": maps} | {n: w.grad for n, w in model.named_parameters()} | model.state_dict()


def test_fused_bottlenecks_equal_timms():
    plain, images = resnet().double(), torch.randn(3, 3, 40, 24, dtype=torch.float64)
    fuse_bottlenecks(fused := deepcopy(plain))
    torch.testing.assert_close(step(fused, images, "aot_eager"), step(plain, images))
