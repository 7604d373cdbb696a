"""`device=`: checked, and resolved without importing torch where the machine can have no GPU."""

import os
import platform
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from pipeline.errors import InputError


def resolve_device(device: str) -> str:
    """-> `cpu`, `mps`, or CUDA indexes such as `0` or `0,1`. `auto` takes CUDA, then MPS, then the CPU."""
    device = re.sub(r"[\[\] ]|cuda:", "", device.lower()).replace("cuda", "0")
    if not re.fullmatch(r"auto|cpu|mps|\d+(,\d+)*", device):
        raise InputError(f"device={device} is unknown. Use auto, cpu, mps, or CUDA indexes such as 0 or 0,1.")
    if device == "cpu" or (device == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    mps = torch.backends.mps.is_available()
    if device == "auto":
        if gpus:
            processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # torchrun starts one for each GPU
            return ",".join(map(str, range(processes)))
        return "mps" if mps else "cpu"
    available = mps if device == "mps" else all(int(index) < gpus for index in device.split(","))
    if not available:
        seen = f"{gpus} CUDA devices and MPS" if mps else f"{gpus} CUDA devices"
        raise InputError(f"device={device} isn't available: torch sees {seen}. Use auto.")
    return device


def _may_have_gpu() -> bool:
    """One that torch could use. The light install has no torch, and runs on the CPU."""
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    jetson = Path("/etc/nv_tegra_release").exists()
    return any([apple, jetson, shutil.which("nvidia-smi"), shutil.which("rocm-smi")]) and bool(find_spec("torch"))


def device_kind(device: str) -> str:
    """`cpu`, `mps` or `cuda`, for a resolved device."""
    return device if device in ("cpu", "mps") else "cuda"


def first_gpu(device: str) -> int:
    """Of resolved CUDA indexes. Detection uses one GPU."""
    return int(device.split(",")[0])
