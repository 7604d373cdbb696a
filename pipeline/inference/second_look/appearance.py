"""Whether a box shows the same thing as one that was marked false, wherever in the frame it is now.

A wrong "same" silences a fire, so every limit errs the other way. scripts/bench_silencing.py measures them.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.boxes import Array
from pipeline.inference.second_look.embedding import Patches

BOX_SIDE = 48  # pixels that a box's long side is shrunk to
MARGIN = 0.75  # of the long side, kept around the box: the detector's boxes of one thing differ
MOST_EXPOSURE_CHANGE = 1.25
MOST_PIXEL_CHANGE = 18.0  # of 255, in the spot that changed most
SPOT = 0.12  # of the box's sides
LEAST_PATCH_COSINE = 0.8
MOST_NEW_COLOUR = 14.0  # a distance in BGR


@dataclass(frozen=True, eq=False)
class Appearance:
    surroundings: Array  # (height, width, 3) uint8: the box with its margin, shrunk
    box: Array  # (4,) whole-pixel corners in `surroundings`
    scale: float  # its pixels for each of the frame's
    patches: Patches | None = None  # the encoder's


def appearance_of(frame: Array, box: Array, patches: Patches | None = None) -> Appearance:
    size = np.array(frame.shape[1::-1])
    near = np.floor(box[:2]).clip(0, size - 1)
    far = np.ceil(box[2:]).clip(near + 1, size)
    long_side = (far - near).max()
    left, top = start = (near - MARGIN * long_side).clip(0).astype(int)
    right, bottom = np.minimum(far + MARGIN * long_side, size).astype(int)
    scale = min(BOX_SIDE / long_side, 1.0)
    surroundings = _resized(frame[top:bottom, left:right], scale)
    corner = np.minimum(np.round((near - start) * scale), np.array(surroundings.shape[1::-1]) - 1)
    inside = np.concatenate([corner, np.maximum(np.round((far - start) * scale), corner + 1)])
    return Appearance(surroundings, inside.astype(int), float(scale), patches)


def same_thing(marked: Appearance, now: Appearance) -> bool:
    """A still thing matches pixel for pixel. Of one that moves or billows, no part and no colour may be new.

    One vector for the whole box would not do: a small flame moves it no further than a camera's noise does.
    """
    if pixel_change(marked, now) <= MOST_PIXEL_CHANGE:
        return True
    if marked.patches is None or now.patches is None:
        return False
    nearest = (now.patches.vectors[now.patches.in_box] @ marked.patches.vectors.T).max(axis=1)
    return bool(nearest.min() >= LEAST_PATCH_COSINE and _new_colour(marked, now) <= MOST_NEW_COLOUR)


def _new_colour(marked: Appearance, now: Appearance) -> float:
    """How far the least familiar colours in `now`'s box are from any in or around `marked`'s."""
    left, top, right, bottom = now.box
    colours = cv2.blur(now.surroundings, (4, 4))[top:bottom:2, left:right:2].reshape(-1, 3).astype(np.float32)
    known = cv2.blur(marked.surroundings, (3, 3))[::2, ::2].reshape(-1, 3).astype(np.float32)
    return float(np.quantile([match.distance for match in cv2.BFMatcher().match(colours, known)], 0.98))


def pixel_change(marked: Appearance, now: Appearance) -> float:
    """From 0 to 255: how much the most changed spot of `now`'s box differs from where it fits `marked` best."""
    left, top, right, bottom = now.box
    scale = min(marked.scale, now.scale)
    scene = _softened(marked.surroundings, scale / marked.scale)
    thing = _resized(_softened(now.surroundings, 1.0)[top:bottom, left:right], scale / now.scale)
    height, width = thing.shape[:2]
    # Rounding may leave a box that fills the frame a pixel larger than the frame.
    scene = cv2.copyMakeBorder(scene, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    if height > scene.shape[0] or width > scene.shape[1]:
        return 255.0
    _, _, (x, y), _ = cv2.minMaxLoc(cv2.matchTemplate(scene, thing, cv2.TM_SQDIFF))
    before = scene[y : y + height, x : x + width]
    exposure = np.clip(np.median((thing + 1) / (before + 1)), 1 / MOST_EXPOSURE_CHANGE, MOST_EXPOSURE_CHANGE)
    # Each pixel may take any value of its neighbours', since the fit is only good to a pixel.
    near = np.ones((3, 3), np.uint8)
    darkest = cv2.erode(scene, near)[y : y + height, x : x + width] * exposure
    brightest = cv2.dilate(scene, near)[y : y + height, x : x + width] * exposure
    change = np.maximum(darkest.clip(max=255) - thing, thing - brightest).clip(0).max(axis=2)
    return float(cv2.blur(change, (max(round(SPOT * width), 1), max(round(SPOT * height), 1))).max())


def _softened(pixels: Array, scale: float) -> Array:
    return _resized(cv2.GaussianBlur(pixels.astype(np.float32), (3, 3), 0), scale)


def _resized(pixels: Array, scale: float) -> Array:
    size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
