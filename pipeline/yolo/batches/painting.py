"""A layout's pixels, painted by OpenCV: on a CPU that is several times quicker than `sampling`."""

import cv2
import numpy as np

from pipeline.boxes import Array
from pipeline.yolo.batches.layout import Layout
from pipeline.yolo.batches.pictures import Pictures

LEVELS = np.arange(256)
HUES = 180  # in OpenCV's bytes
TO_CENTRES = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV has a pixel's centre at a whole number


def paint(pictures: Pictures, layout: Layout) -> Array:
    """(samples, side, side, 3) RGB uint8."""
    side = pictures.side
    canvas = np.empty((2 * side, 2 * side, 3), np.uint8)
    warped = np.empty((len(layout.pictures), side, side, 3), np.uint8)
    warps = np.linalg.inv(TO_CENTRES) @ layout.warps @ TO_CENTRES
    for sample, fill in enumerate(layout.fills.tolist()):
        canvas.fill(fill)
        for index, (width, height), (x, y) in zip(
            layout.pictures[sample], layout.sizes[sample], layout.corners[sample]
        ):
            if width:
                canvas[y : y + height, x : x + width] = pictures[index]
        cv2.warpAffine(canvas, warps[sample, :2], (side, side), warped[sample], borderValue=(fill,) * 3)
    painted = np.empty_like(warped)
    for sample, blend in enumerate(layout.blends.tolist()):
        image: Array = warped[sample]
        if blend:
            image = cv2.addWeighted(image, 1 - blend, warped[layout.partners[sample]], blend, 0)
        hue, saturation, value = layout.colours[sample]
        table = np.stack([(LEVELS + hue * HUES).round() % HUES, LEVELS * saturation, LEVELS * value], axis=1)
        shifted = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table.clip(0, 255).round().astype(np.uint8)[None])
        cv2.cvtColor(shifted, cv2.COLOR_HSV2RGB, painted[sample])
    return painted
