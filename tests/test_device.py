import os

import pytest
import torch

from scnet.device import pick_device
from scnet.errors import UserError

CU130 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CU126 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90a"]


@pytest.fixture
def card(monkeypatch):
    def install(capability, built_for):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "card")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built_for)

    return install


@pytest.fixture
def driver(monkeypatch, tmp_path):
    """A card that nvidia-smi shows and torch does not, with no /dev/nvidia0, as under WSL2."""

    def install(version):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho 'NVIDIA RTX 3060, {version}'")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.version, "cuda", "13.0")

    return install


@pytest.mark.parametrize(
    ("capability", "built_for"),
    [((7, 5), CU130), ((8, 9), CU130), ((13, 0), CU130), ((7, 0), CU126)],
)
def test_a_card_that_torch_has_kernels_for_is_taken(card, capability, built_for):
    card(capability, built_for)
    assert pick_device().type == "cuda"


@pytest.mark.parametrize(
    ("capability", "built_for", "fix"),
    [((7, 0), CU130, "whl/cu126"), ((12, 0), CU126, "whl/cu130")],
)
def test_any_other_is_refused_with_the_build_that_fits(card, scnet, capability, built_for, fix):
    card(capability, built_for)
    with pytest.raises(UserError, match=fix):
        pick_device()
    result = scnet("doctor")
    assert result.status == 1 and fix in result.out
    assert pick_device("cpu").type == "cpu"


@pytest.mark.parametrize(
    ("version", "fix"), [("550.54.15", "nvidia-dali-cuda120"), ("470.82", "Update the driver")]
)
def test_an_old_driver_is_refused_and_a_cpu_is_taken_only_when_asked_for(
    driver, scnet, tiny_file, tmp_path, monkeypatch, version, fix
):
    driver(version)
    words = "train", "--config", tiny_file({"train.max_steps": 1}), "--out", tmp_path / "run"
    result = scnet(*words, "--train.device=auto")
    assert result.status == 2 and fix in result.err and "--train.device cpu" in result.err
    assert scnet(*words, "--train.device=cpu").status == 0
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert pick_device().type == "cpu"
