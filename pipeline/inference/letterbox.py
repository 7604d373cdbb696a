"""Fits a frame to the network at its own aspect ratio, exactly as Ultralytics' `predict` does, and maps boxes back."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.boxes import Array

GREY = 114


@dataclass(frozen=True)
class Letterbox:
    frame: tuple[int, int]  # each is height, width
    resized: tuple[int, int]
    padded: tuple[int, int]

    @classmethod
    def fit(cls, height: int, width: int, imgsz: int, stride: int) -> "Letterbox":
        """The long side becomes `imgsz`, and each side is padded to a multiple of `stride`."""
        rows, columns = cls.within(height, width, (imgsz, imgsz)).resized
        return cls((height, width), (rows, columns), (rows + -rows % stride, columns + -columns % stride))

    @classmethod
    def within(cls, height: int, width: int, canvas: tuple[int, int]) -> "Letterbox":
        """For a network that takes one height and width only."""
        gain = min(canvas[0] / height, canvas[1] / width)
        return cls((height, width), (max(round(height * gain), 1), max(round(width * gain), 1)), canvas)

    @property
    def corner(self) -> tuple[int, int]:
        """Left and top padding."""
        return (self.padded[1] - self.resized[1]) // 2, (self.padded[0] - self.resized[0]) // 2

    def apply(self, pixels: Array) -> Array:
        """The frame -> the (*padded, 3) uint8 canvas."""
        canvas = np.full((*self.padded, 3), GREY, np.uint8)
        left, top = self.corner
        rows, columns = self.resized
        cv2.resize(pixels, (columns, rows), canvas[top : top + rows, left : left + columns])
        return canvas

    def undo(self, xyxy: Array) -> Array:
        """Boxes on the canvas -> boxes in the frame, clipped to it."""
        size = np.array(self.frame[::-1] * 2)
        return ((xyxy - self.corner * 2) * (size / (self.resized[::-1] * 2))).clip(0, size)


def canvases(frames: Sequence[Array], letterboxes: Sequence[Letterbox]) -> Array:
    """(batch, height, width, 3) uint8, from frames whose letterboxes have one padded size."""
    if len(frames) == 1:  # without a copy
        return letterboxes[0].apply(frames[0])[None]
    return np.stack([letterbox.apply(frame) for frame, letterbox in zip(frames, letterboxes)])
