"""DINOv2, which teaches the detector in training and takes the second look: where its files are, and its network.

Importing this module and finding the files need no torch.
"""

from __future__ import annotations

import logging
import os
import threading
import warnings
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import InputError

if TYPE_CHECKING:
    import torch

NAME = "facebook/dinov2-small"
CONFIG, WEIGHTS = "config.json", "model.safetensors"
PATCH = 14  # pixels a side for each token
HUB_SECONDS = 4.0  # how long the hub has to answer before it counts as out of reach
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of its training images, in RGB
log = logging.getLogger(__name__)


class EncoderUnavailable(InputError):
    """It isn't on this machine, and can't be fetched. Work that only gains from it may go on without."""


def find_encoder(choice: str = "auto", download: bool = True) -> Path:
    """The folder with the encoder's files. `choice` is auto or true for the one named NAME, or else a folder.

    The named one is downloaded once. Offline, that raises EncoderUnavailable within HUB_SECONDS.
    """
    if choice in ("auto", "true"):
        return _from_hub(download)
    folder = Path(choice).expanduser()
    for name in (CONFIG, WEIGHTS):
        if not (folder / name).is_file():
            raise InputError(
                f"{choice} has no {name}. Give auto, true, false, or a folder with {NAME}'s {CONFIG} and {WEIGHTS}."
            )
    return folder


def _from_hub(download: bool) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub as hub

    cached = [hub.try_to_load_from_cache(NAME, name) for name in (CONFIG, WEIGHTS)]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    if not download:
        raise EncoderUnavailable(f"{NAME} isn't on this machine, and nothing is to be downloaded.")
    advice = f"Connect once, or give a folder with its {CONFIG} and {WEIGHTS}."
    if not _hub_answers():
        raise EncoderUnavailable(f"{NAME} isn't on this machine, and huggingface.co is out of reach. {advice}")
    log.info("Downloading %s (88 MB, Apache-2.0) from huggingface.co. This happens once.", NAME)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it asks for a token that isn't needed
    try:
        paths = [hub.hf_hub_download(NAME, name, token=False) for name in (CONFIG, WEIGHTS)]
    except Exception as error:  # the hub's, its HTTP library's or the disk's
        raise EncoderUnavailable(f"{NAME} couldn't be downloaded ({type(error).__name__}). {advice}") from None
    return Path(str(paths[0])).parent


@cache
def _hub_answers() -> bool:
    """A download retries for minutes, and no timeout covers a name look-up, so ask first, from a thread."""
    import huggingface_hub as hub

    answered = threading.Event()

    def ask() -> None:
        try:
            hub.get_hf_file_metadata(hub.hf_hub_url(NAME, CONFIG), token=False, timeout=HUB_SECONDS)
        except Exception as error:
            log.debug("The hub didn't answer: %s", type(error).__name__)
        else:
            answered.set()

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(HUB_SECONDS)
    return answered.is_set()


def load_encoder(folder: Path) -> torch.nn.Module:
    """The frozen network on the CPU, from safetensors alone. Feed it `normalised` images.

    `network(images).last_hidden_state` is (batch, 1 + rows * columns, width): the class token, then the patches.
    """
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        network, loading = transformers.Dinov2Model.from_pretrained(
            folder, local_files_only=True, use_safetensors=True, output_loading_info=True
        )
    except Exception as error:  # each library on the way has its own kind
        raise InputError(f"{folder} is damaged ({type(error).__name__}). Fetch {NAME} again.") from None
    if loading["missing_keys"]:  # they would be left random
        raise InputError(f"{folder} doesn't hold a DINOv2 model. Give a copy of {NAME}.")
    return network.eval().requires_grad_(False)


def normalised(images: torch.Tensor) -> torch.Tensor:
    """(batch, 3, height, width) RGB from 0 to 1, with sides that are multiples of PATCH -> the network's input."""
    return (images - images.new_tensor(MEAN).view(3, 1, 1)) / images.new_tensor(DEVIATION).view(3, 1, 1)


def write_onnx(folder: Path, target: Path, side: int) -> None:
    """The network as a function from one (1, side, side, 3) uint8 BGR crop to its (1, tokens, width) tokens."""
    import torch

    class FromPixels(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = load_encoder(folder)

        def forward(self, crop: torch.Tensor) -> torch.Tensor:
            return self.network(normalised(crop.float().flip(3).permute(0, 3, 1, 2) / 255)).last_hidden_state

    crop = torch.zeros(1, side, side, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):  # that tracing fixes the shape, which is wanted
        torch.onnx.export(FromPixels().eval(), (crop,), str(target), dynamo=False, opset_version=17)
