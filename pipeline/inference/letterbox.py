"""Fits a frame to the network at its own aspect ratio, exactly as Ultralytics' `predict` does, and maps boxes back."""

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
        gain = min(imgsz / height, imgsz / width)
        rows, columns = max(round(height * gain), 1), max(round(width * gain), 1)
        return cls((height, width), (rows, columns), (rows + -rows % stride, columns + -columns % stride))

    @property
    def corner(self) -> tuple[int, int]:
        """Left and top padding."""
        return (self.padded[1] - self.resized[1]) // 2, (self.padded[0] - self.resized[0]) // 2

    def apply(self, pixels: Array) -> Array:
        canvas, (left, top), (rows, columns) = np.full((*self.padded, 3), GREY, np.uint8), self.corner, self.resized
        cv2.resize(pixels, (columns, rows), canvas[top : top + rows, left : left + columns])
        return canvas

    def undo(self, xyxy: Array) -> Array:
        """Boxes on the canvas -> boxes in the frame, clipped to it."""
        size = np.array(self.frame[::-1] * 2)
        return ((xyxy - self.corner * 2) * (size / (self.resized[::-1] * 2))).clip(0, size)
