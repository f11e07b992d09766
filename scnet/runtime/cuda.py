"""Whether torch can use this machine's GPU and, if not, what to install."""

import os
import shutil
import subprocess
import warnings
from pathlib import Path

import torch

DRIVER_FILES = ("/dev/nvidia0", "/usr/lib/wsl/lib/libcuda.so.1")
"""Signs of an NVIDIA card, on Linux and under WSL2, for when nvidia-smi cannot answer."""
CUDA_12, CUDA_13 = ("cu126", "cuda120"), ("cu130", "cuda130")
"""The names of torch's build and of DALI's."""


def gpu_problem() -> str | None:
    """None if the GPU works, if there is none, or if CUDA_VISIBLE_DEVICES hides it."""
    with warnings.catch_warnings(action="ignore"):  # torch warns of the same, with no fix
        return missing_kernels() if torch.cuda.is_available() else unusable_driver()


def missing_kernels() -> str | None:
    if torch.version.hip:
        return None
    major, minor = card = torch.cuda.get_device_capability()
    for name in torch.cuda.get_arch_list():
        kind, number = name.rstrip("af").split("_")
        built = divmod(int(number), 10)
        # Machine code runs within its own generation. PTX (`compute_90`) runs on all later ones.
        if built <= card and (kind == "compute" or built[0] == major):
            return None
    return (
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()} "
        f"(compute capability {major}.{minor}). "
        + install_commands(CUDA_12 if card < (7, 5) else CUDA_13)
    )


def unusable_driver() -> str | None:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if (card := first_card()) is None:
        if torch.cuda.device_count() or any(Path(file).exists() for file in DRIVER_FILES):
            return (
                "This machine has an NVIDIA GPU that torch cannot use. Get `nvidia-smi` to work, "
                "with a driver of 580 or later. For an older driver: " + install_commands(CUDA_12)
            )
        return None
    name, driver = card
    cause = f"torch {torch.__version__} cannot use the {name} with driver {driver}. "
    generation, cuda = int(driver.partition(".")[0]), torch.version.cuda
    if generation < 525:
        return cause + "Update the driver to 580 or later."
    if generation < 580 and not (cuda or "").startswith("12."):
        return cause + "CUDA 13 needs driver 580 or later. " + install_commands(CUDA_12)
    if cuda is None:
        return cause + install_commands(CUDA_13)
    return cause + "Check CUDA_VISIBLE_DEVICES and, in a container, that it was given the GPU."


def first_card() -> tuple[str, str] | None:
    """Its name and its driver's version."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    name, _, driver = answer.stdout.partition("\n")[0].rpartition(", ")
    return (name, driver) if name and not answer.returncode else None


def install_commands(builds: tuple[str, str]) -> str:
    return (
        "Install the builds that fit:\n"
        "  pip uninstall --yes torch torchvision nvidia-dali-cuda130 nvidia-dali-cuda120\n"
        f"  pip install torch torchvision --index-url https://download.pytorch.org/whl/{builds[0]}\n"
        f"  pip install nvidia-dali-{builds[1]}"
    )
