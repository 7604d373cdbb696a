"""The training images at the network's size, without plain borders, and their labels."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from pipeline.boxes import Array
from pipeline.data.images import read_image
from pipeline.machine import ordered_map

BORDER_TOLERANCE = 12  # levels of 255 by which compression moves a plain colour
BORDER_SPECKS = 0.02  # of a line's pixels, which may differ from the border's colour
THINNEST_BORDER, THICKEST_BORDER = 0.02, 0.4  # of the side


class Pictures:
    """Picture `i` is BGR uint8, `sizes[i]` wide and high, with a long side of `side` at most.

    `labels[i]` is (boxes, 5): the class, then x1 y1 x2 y2 in the picture's pixels.
    """

    def __init__(self, paths: Sequence[Path], labels: Sequence[Array], side: int, in_memory: bool) -> None:
        """`labels` has the class and normalised corners. Unless `in_memory`, each use reads the file again."""
        self.paths = list(paths)
        self.side = side
        self.labels: list[Array] = []
        self._windows: list[tuple[slice, slice]] = []
        self._kept: list[Array] = []
        sizes = []
        for picture, normalised in zip(ordered_map(self._read, self.paths), labels):
            height, width = picture.shape[:2]
            in_pixels = normalised * np.array([1, width, height, width, height])
            left, top = plain_borders(picture, in_pixels[:, 1:])
            self._windows.append((slice(top, height - top), slice(left, width - left)))
            self.labels.append(in_pixels - np.array([0, left, top, left, top]))
            sizes.append((width - 2 * left, height - 2 * top))
            if in_memory:
                self._kept.append(picture[self._windows[-1]])
        self.sizes = np.array(sizes)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Array:
        if self._kept:
            return self._kept[index]
        return self._read(self.paths[index])[self._windows[index]]

    def _read(self, path: Path) -> Array:
        image = read_image(path)
        height, width = image.shape[:2]
        ratio = self.side / max(height, width)
        return cv2.resize(image, (max(round(width * ratio), 1), max(round(height * ratio), 1)))


def plain_borders(picture: Array, corners: Array) -> tuple[int, int]:
    """The width of the plain bars at the left and right, and their height at the top and bottom, in pixels.

    Bars that only the fire photos have would teach the network that bars mean fire. They come in equal pairs, which
    tells them from a night sky, and they never reach into one of the (boxes, 4) `corners`.
    """
    colour = picture[0, 0].astype(float)
    plain = cv2.inRange(picture, colour - BORDER_TOLERANCE, colour + BORDER_TOLERANCE)
    bars = []
    for axis in (0, 1):
        is_plain = cv2.reduce(plain, axis, cv2.REDUCE_AVG).ravel() >= 255 * (1 - BORDER_SPECKS)
        length = len(is_plain)
        first, last = int(is_plain.argmin()), int(is_plain[::-1].argmin())
        thickness = min(first, last)
        is_pair = abs(first - last) <= THINNEST_BORDER * length
        if not (is_pair and THINNEST_BORDER <= thickness / length <= THICKEST_BORDER):
            thickness = 0
        room = min(corners[:, axis].min(initial=length), length - corners[:, axis + 2].max(initial=0))
        bars.append(max(min(thickness, int(room)), 0))
    return bars[0], bars[1]
