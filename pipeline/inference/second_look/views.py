"""The crops that the classifier learns from, several of each training image."""

from collections.abc import Iterator

import cv2
import numpy as np

from pipeline.boxes import Array, intersection
from pipeline.inference.second_look.crops import SIDE, Crop, crop_around, picture_bounds, window_around

BACKGROUND_TRIES = 30


def views_of_fire(frame: Array, labels: Array, random: np.random.Generator) -> Iterator[tuple[Crop, bool]]:
    """Crops of an image with these (N, 4) labels, and whether each shows fire.

    Its background counts too, or fire engines and burnt trees would pass for fire.
    """
    bounds = picture_bounds(frame)
    yield crop_around(frame, random.choice(labels), bounds), True
    yield as_by_camera(crop_around(frame, random.choice(labels), bounds, random.uniform(1.3, 2.5)), random), True
    for _ in range(BACKGROUND_TRIES):
        box = _random_box(bounds, 0.15, 0.35, random)
        if not intersection(window_around(box, bounds)[None], labels).any():
            background = crop_around(frame, box, bounds)
            yield background, False
            if random.random() < 0.5:
                yield in_fire_colours(background, random), False
            return


def views_without_fire(frame: Array, false_boxes: Array, random: np.random.Generator) -> Iterator[tuple[Crop, bool]]:
    """Crops of a fire-free image, in which the detector found these (N, 4) boxes, best first."""
    bounds = picture_bounds(frame)
    first = false_boxes[0] if len(false_boxes) else _random_box(bounds, 0.15, 0.4, random)
    yield crop_around(frame, first, bounds), False
    yield crop_around(frame, _random_box(bounds, 0.3, 0.8, random), bounds), False
    for changed in (as_by_camera, in_fire_colours):
        yield changed(crop_around(frame, _random_box(bounds, 0.2, 0.7, random), bounds), random), False


def _random_box(bounds: Array, least: float, most: float, random: np.random.Generator) -> Array:
    """With sides between these shares of the short side."""
    size = random.uniform(least, most, 2) * (bounds[2:] - bounds[:2]).min()
    corner = random.uniform(bounds[:2], bounds[2:] - size)
    return np.concatenate([corner, corner + size])


def as_by_camera(crop: Crop, random: np.random.Generator) -> Crop:
    """Small, washed out, overexposed and compressed: datasets hold photographs, and alarms come from cameras."""
    side = round(SIDE * random.uniform(0.25, 0.7))
    pixels = cv2.resize(crop.pixels, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)
    grey = pixels.mean(axis=2, keepdims=True)
    pixels = grey + (pixels - grey) * random.uniform(0.5, 1.1)
    pixels = pixels * random.uniform(0.9, 1.7) + random.uniform(0, 20)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(25, 70))]
    _, compressed = cv2.imencode(".jpg", pixels.clip(0, 255).astype(np.uint8), quality)
    decoded = cv2.imdecode(compressed, cv2.IMREAD_COLOR)
    assert decoded is not None
    return Crop(cv2.resize(decoded, (SIDE, SIDE)), crop.box)


def in_fire_colours(crop: Crop, random: np.random.Generator) -> Crop:
    """Dark to bright becomes black, red, orange and yellow, which teaches that colour alone isn't fire."""
    grey: Array = cv2.cvtColor(crop.pixels, cv2.COLOR_BGR2GRAY)
    dark, bright = np.percentile(grey, [2, 98])
    heat = ((np.arange(256) - dark) / max(bright - dark, 16)).clip(0, 1) ** random.uniform(0.7, 2)
    blue = np.interp(heat, [0, 0.6, 1], [0, 20, random.uniform(60, 255)])
    green = np.interp(heat, [0, 0.3, 0.7, 1], [0, 40, 170, 255])
    red = np.interp(heat, [0, 0.45, 1], [0, 230, 255])
    strength = random.uniform(0.6, 1)
    glowing = np.stack([blue, green, red], axis=1)[grey]
    return Crop((strength * glowing + (1 - strength) * crop.pixels).astype(np.uint8), crop.box)
