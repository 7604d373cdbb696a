"""What a prediction's four numbers can mean: their order, and the picture that they are measured in."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pipeline.boxes import Array, corners_from_centres
from pipeline.errors import InputError

BoxFormat = Literal["xywh", "xyxy", "cxcywh", "yxyx"]
BOX_FORMATS: dict[BoxFormat, str] = {
    "xywh": "left, top, width, height",
    "xyxy": "corners (x1, y1, x2, y2)",
    "cxcywh": "centre x, centre y, width, height",
    "yxyx": "corners with y first (y1, x1, y2, x2)",
}
RESIZINGS = {
    "stretched": "in images resized to {}",
    "scaled": "in images resized to fit {}, keeping their shape",
    "letterboxed": "in images letterboxed to {}",
    "padded": "in images resized to fit {} and letterboxed to a multiple of 32",
}
STRIDE = 32


@dataclass(frozen=True)
class Frame:
    """`kind` is pixels, normalised, or one of RESIZINGS with a size."""

    kind: str
    width: int = 1
    height: int = 1

    @classmethod
    def parse(cls, text: str) -> Frame:
        """From the value of `box_frame=`, which is also what `str` gives."""
        text = text.strip().lower().replace("normalized", "normalised")
        if text in ("pixels", "normalised"):
            return cls(text)
        found = re.fullmatch(rf"({'|'.join(RESIZINGS)}):([1-9]\d{{0,5}})(?:x([1-9]\d{{0,5}}))?", text)
        if not found:
            raise InputError(
                f"box_frame={text} is unknown. Give pixels, normalised, or one of {', '.join(RESIZINGS)} with a size, "
                "as in letterboxed:640 or stretched:640x480."
            )
        return cls(found[1], int(found[2]), int(found[3] or found[2]))

    def __str__(self) -> str:
        if self.kind not in RESIZINGS:
            return self.kind
        return f"{self.kind}:{self.width}" if self.width == self.height else f"{self.kind}:{self.width}x{self.height}"

    def describe(self) -> str:
        if self.kind in RESIZINGS:
            return RESIZINGS[self.kind].format(f"{self.width}x{self.height}")
        return "in pixels" if self.kind == "pixels" else "normalised (0 to 1)"


PIXELS, NORMALISED = Frame("pixels"), Frame("normalised")


def corners(numbers: Array, box_format: BoxFormat) -> Array:
    """(N, 4) in this format -> (N, 4) x1, y1, x2, y2."""
    if box_format == "xywh":
        return np.hstack([numbers[:, :2], numbers[:, :2] + numbers[:, 2:]])
    if box_format == "cxcywh":
        return corners_from_centres(numbers)
    return numbers[:, [1, 0, 3, 2]] if box_format == "yxyx" else numbers


def placement(kind: str, frame_sizes: Array, sizes: Array) -> tuple[Array, Array]:
    """The padding and the scale that take a point from a frame to its image: (point - padding) * scale.

    `frame_sizes` and the images' `sizes` are (..., 2) widths and heights. Both results have their broadcast shape.
    """
    frame_sizes, sizes = np.broadcast_arrays(frame_sizes, sizes)
    no_padding = np.zeros(sizes.shape)
    if kind == "pixels":
        return no_padding, np.ones(sizes.shape)
    if kind in ("normalised", "stretched"):
        return no_padding, sizes / frame_sizes
    if kind == "scaled":  # the frame turns with the image, as in torchvision and MMDetection
        return no_padding, no_padding + (np.sort(sizes) / np.sort(frame_sizes)).max(axis=-1, keepdims=True)
    scale = no_padding + (sizes / frame_sizes).max(axis=-1, keepdims=True)
    spare = frame_sizes - sizes / scale
    return (spare.round() % STRIDE if kind == "padded" else spare) / 2, scale
