"""DINOv2's map of each training picture: computed once, cached, and cut down to what the detector can learn."""

import hashlib
import io
import logging
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from pipeline.boxes import Array
from pipeline.files import cache_folder, file_digest, write_whole
from pipeline.machine import ordered_map
from pipeline.yolo import cpu, encoder
from pipeline.yolo.batches.loader import MAP_STRIDE
from pipeline.yolo.batches.pictures import Pictures

CHANNELS = 128  # principal components that are kept; they hold 85% of the variance of fire photos
MOST_ROWS = 32  # of patches: a map's cost grows faster than its area
FITTED_PICTURES, BATCH = 256, 8
log = logging.getLogger(__name__)


class _Cache:
    """A file for each picture, named by the very pixels that the encoder sees. It holds (patches, width) int8."""

    def __init__(self, folder: Path, pictures: Pictures, device: torch.device) -> None:
        self.rows = min(pictures.side // MAP_STRIDE, MOST_ROWS)
        self._encoder_folder = folder
        self._pictures = pictures
        self._device = device
        self._network: torch.nn.Module | None = None
        self._folder = cache_folder("teacher") / file_digest(folder / encoder.WEIGHTS)[:16]
        self._folder.mkdir(exist_ok=True)
        self._files = list(ordered_map(self._file, range(len(pictures))))

    def fill(self) -> None:
        missing = [index for index, file in enumerate(self._files) if not file.is_file()]
        if missing:
            log.info("The teacher looks at %d images. Its maps are kept for later runs.", len(missing))
        with tqdm(desc="Teacher", total=len(missing), unit="image", leave=False, disable=None) as bar:
            for start in range(0, len(missing), BATCH):
                self._compute(missing[start : start + BATCH])
                bar.update(min(BATCH, len(missing) - start))

    def __getitem__(self, index: int) -> Tensor:
        """(patches, width), each of length 1. A damaged file is computed again."""
        with suppress(OSError, ValueError, EOFError):
            return self._read(index)
        self._compute([index])
        return self._read(index)

    def _read(self, index: int) -> Tensor:
        tokens = np.load(self._files[index]).reshape(self.rows**2, -1)
        return functional.normalize(torch.from_numpy(tokens).float(), dim=1)

    def _input(self, index: int) -> Array:
        side = self.rows * encoder.PATCH
        return cv2.resize(self._pictures[index], (side, side), interpolation=cv2.INTER_AREA)

    def _file(self, index: int) -> Path:
        return self._folder / f"{hashlib.sha256(self._input(index).tobytes()).hexdigest()[:24]}.npy"

    @torch.no_grad()
    def _compute(self, indexes: list[int]) -> None:
        kind = torch.bfloat16 if self._device.type == "cpu" and cpu.has_native_bf16() else torch.float32
        if self._network is None:
            self._network = encoder.load_encoder(self._encoder_folder).to(self._device, kind)
        pixels = torch.from_numpy(np.stack([self._input(index) for index in indexes])).to(self._device)
        images = encoder.normalised(pixels.flip(-1).permute(0, 3, 1, 2) / 255)
        tokens = self._network(images.to(kind)).last_hidden_state[:, 1:].float()
        tokens = (tokens * 127 / tokens.abs().amax(-1, keepdim=True)).round().to("cpu", torch.int8)
        for index, patches in zip(indexes, tokens):
            content = io.BytesIO()
            np.save(content, patches.numpy())
            write_whole(self._files[index], content.getvalue())


def write_maps(encoder_folder: Path, pictures: Pictures, device: torch.device, path: Path) -> None:
    """Writes (pictures, rows, rows, CHANNELS) float16 as a .npy file: vectors of length 1, centred on their mean."""
    cache = _Cache(encoder_folder, pictures, device)
    cache.fill()
    spread = np.unique(np.linspace(0, len(pictures) - 1, FITTED_PICTURES).astype(int))
    fitted = torch.cat([cache[index][::3] for index in spread])
    mean = fitted.mean(0)
    components = torch.linalg.eigh(fitted.T.cov()).eigenvectors[:, -CHANNELS:]
    components = functional.pad(components, (0, CHANNELS - components.shape[1]))  # for a narrower encoder
    draft = path.with_suffix(".part")
    with draft.open("wb") as file:
        shape = (len(pictures), cache.rows, cache.rows, CHANNELS)
        np.lib.format.write_array_header_1_0(file, {"descr": "<f2", "fortran_order": False, "shape": shape})
        for index in range(len(pictures)):
            file.write(functional.normalize((cache[index] - mean) @ components, dim=1).half().numpy().tobytes())
    draft.replace(path)
