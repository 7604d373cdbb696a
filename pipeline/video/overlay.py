"""Boxes, labels and captions on a frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from pipeline.boxes import Array, Boxes

Colour = tuple[int, int, int]  # BGR
PALETTE: tuple[Colour, ...] = ((0, 94, 213), (178, 114, 0), (115, 158, 0), (167, 121, 204), (0, 159, 230))
DARK = (40, 40, 40)
FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_boxes(pixels: Array, boxes: Boxes, names: Sequence[str]) -> None:
    """Draws in place, the most confident box on top."""
    thickness = max(round(max(pixels.shape[:2]) / 400), 2)
    for row in np.argsort(boxes.scores):
        x1, y1, x2, y2 = boxes.xyxy[row].round().astype(int).tolist()
        colour = PALETTE[boxes.classes[row] % len(PALETTE)]
        cv2.rectangle(pixels, (x1, y1), (x2, y2), colour, thickness)
        _tag(pixels, f"{names[boxes.classes[row]]} {boxes.scores[row]:.2f}", x1, y1, colour)


def draw_caption(pixels: Array, text: str, colour: Colour = DARK) -> None:
    """In place, in the top left corner."""
    _tag(pixels, text, 0, 0, colour)


def _tag(pixels: Array, text: str, left: int, bottom: int, colour: Colour) -> None:
    scale = max(max(pixels.shape[:2]) / 1400, 0.38)
    (width, height), below = cv2.getTextSize(text, FONT, scale, 1)
    left = max(min(left, pixels.shape[1] - width - 4), 0)
    bottom = max(bottom, height + below + 2)
    cv2.rectangle(pixels, (left, bottom - height - below - 2), (left + width + 4, bottom), colour, -1)
    cv2.putText(pixels, text, (left + 2, bottom - below), FONT, scale, (255, 255, 255), 1, cv2.LINE_AA)


def shrunk(pixels: Array, longest: int) -> Array:
    """A copy whose long side is at most this."""
    scale = longest / max(pixels.shape[:2])
    if scale >= 1:
        return pixels.copy()
    size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale <= 0.5 else cv2.INTER_LINEAR)


def jpeg(pixels: Array, quality: int = 80) -> bytes:
    """(height, width, 3) BGR as a JPEG file's content."""
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
