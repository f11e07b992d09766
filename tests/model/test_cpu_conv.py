import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import conv2d

from scnet.runtime.backbone import create_backbone, folded
from scnet.runtime.cpu import conv as cpu_conv
from scnet.runtime.cpu.packed import PackedConv


@pytest.mark.parametrize("way", [cpu_conv.winograd, cpu_conv.interleaved])
@given(st.integers(1, 3), st.integers(1, 14), st.integers(1, 14))
def test_each_way_equals_the_plain_convolution(way, count, height, width):
    torch.manual_seed(0)
    maps = torch.randn(count, height, width, 5, requires_grad=True)
    kernel = torch.randn(7, 5, 3, 3, requires_grad=True)
    plain = conv2d(maps.permute(0, 3, 1, 2), kernel, padding=1).permute(0, 2, 3, 1)
    pull = torch.randn_like(plain)
    ours, theirs = (
        (y, *torch.autograd.grad(y, (maps, kernel), pull)) for y in (way(maps, kernel), plain)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=5e-4)


@pytest.mark.parametrize(
    ("avx512", "ways"),
    [(False, {cpu_conv.winograd, cpu_conv.pointwise}), (True, {cpu_conv.interleaved, None})],
)
def test_each_switched_convolution_of_resnet50_keeps_its_values(monkeypatch, avx512, ways):
    monkeypatch.setattr(cpu_conv, "AVX512", avx512)
    backbone, taken = folded(create_backbone("resnet50", (96, 48))), set()
    for conv in (m for m in backbone.modules() if isinstance(m, cpu_conv.CpuConv)):
        maps = torch.randn(32, conv.in_channels, 6, 3)
        plain = conv2d(maps, conv.weight, conv.bias.normal_(), padding=conv.padding)
        torch.testing.assert_close(conv(maps), plain, atol=1e-4, rtol=1e-4)
        taken.add(conv.faster_way(maps))
    assert taken == ways


@given(st.lists(st.integers(1, 20), min_size=1, max_size=3), st.integers(1, 9), st.integers(1, 9))
@settings(max_examples=25)
def test_a_packed_convolution_equals_the_plain_one_at_each_batch_size(counts, height, width):
    torch.manual_seed(0)
    conv = cpu_conv.CpuConv(128, 128, 3, padding=1).requires_grad_(False)
    packed = PackedConv(conv, torch.float32, "relu")
    for count in counts:
        maps, shortcut = torch.randn(2, count, height, width, 128).permute(0, 1, 4, 2, 3)
        plain = conv2d(maps, conv.weight, conv.bias, padding=1)
        torch.testing.assert_close(packed(maps), plain.relu(), atol=1e-4, rtol=0)
        expected = (plain + shortcut).relu()
        torch.testing.assert_close(packed(maps, shortcut), expected, atol=1e-4, rtol=0)


def test_many_batch_sizes_share_a_few_packed_kernels():
    packed = PackedConv(
        cpu_conv.CpuConv(128, 128, 3, padding=1).requires_grad_(False), torch.float32
    )
    for count in range(1, 65):
        packed(torch.zeros(count, 128, 6, 3))
    kernels = packed.direct, packed.winograd
    assert sum(len(kernel.by_shape) for kernel in kernels) == 64
    assert all(1 <= len(kernel.by_layout) <= 4 for kernel in kernels)
