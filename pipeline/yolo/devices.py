"""`device=`: checked, and resolved without importing torch where the machine can have no GPU."""

import os
import platform
import re
import shutil
import sys

from pipeline.errors import InputError


def resolve_device(device: str) -> str:
    """-> `cpu`, `mps`, or CUDA indexes such as `0` or `0,1`. `auto` takes CUDA, then MPS, then the CPU."""
    device = re.sub(r"[\[\] ]|cuda:", "", device.lower()).replace("cuda", "0")
    if not re.fullmatch(r"auto|cpu|mps|\d+(,\d+)*", device):
        raise InputError(f"device={device} is unknown. Use auto, cpu, mps, or CUDA indexes such as 0 or 0,1.")
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    if device == "cpu" or (device == "auto" and not (apple or shutil.which("nvidia-smi") or shutil.which("rocm-smi"))):
        return "cpu"
    import torch

    gpus, mps = torch.cuda.device_count() if torch.cuda.is_available() else 0, torch.backends.mps.is_available()
    if device == "auto":
        processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # torchrun starts one for each GPU
        return ",".join(map(str, range(processes))) if gpus else "mps" if mps else "cpu"
    if not (mps if device == "mps" else all(int(index) < gpus for index in device.split(","))):
        raise InputError(
            f"device={device} isn't available: torch sees {gpus} CUDA devices{' and MPS' * mps}. Use auto."
        )
    return device
