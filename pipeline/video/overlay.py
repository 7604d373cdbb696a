"""Boxes, labels and captions on a frame, and the window that shows it."""

import os
import sys
from collections.abc import Sequence

import cv2
import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.errors import InputError

Colour = tuple[int, int, int]  # BGR
PALETTE: tuple[Colour, ...] = ((0, 94, 213), (178, 114, 0), (115, 158, 0), (167, 121, 204), (0, 159, 230))
DARK = (40, 40, 40)
FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_boxes(
    pixels: Array, boxes: Boxes, names: Sequence[str], scored: bool = True, colour: Colour | None = None
) -> None:
    """Draws in place, the most confident box on top."""
    thickness = max(round(max(pixels.shape[:2]) / 400), 2)
    for row in np.argsort(boxes.scores):
        x1, y1, x2, y2 = boxes.xyxy[row].round().astype(int).tolist()
        own = colour or PALETTE[boxes.classes[row] % len(PALETTE)]
        cv2.rectangle(pixels, (x1, y1), (x2, y2), own, thickness)
        label = names[boxes.classes[row]]
        if scored:
            label += f" {boxes.scores[row]:.2f}"
        _tag(pixels, label, x1, y1 if scored else y2, own)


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


def wants_window(show: bool | None, by_default: bool) -> bool:
    """On Linux, OpenCV aborts the process when there is no X server, so a window can't simply be tried."""
    has_display = sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY"))
    if show and not has_display:
        raise InputError("show=true needs a display, and DISPLAY is not set.")
    return by_default and has_display if show is None else show


def show(title: str, pixels: Array, hold: bool = False) -> bool:
    """Shows a frame; with `hold`, for two seconds. False once the user presses q or Escape, or closes the window."""
    cv2.imshow(title, pixels)
    key = cv2.waitKey(2000 if hold else 1) & 0xFF
    return key not in (ord("q"), ord("Q"), 27) and cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) != 0
