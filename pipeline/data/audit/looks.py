"""What an image looks like, in 256 numbers, and how alike two images are."""

import cv2
import numpy as np

from pipeline.boxes import Array

SIDE, FREQUENCIES = 48, 16
COMPRESSION, AXIS_WEIGHT = 0.7, 0.4


def describe(image: Array) -> Array:
    """The low frequencies of the picture inside any plain border, evened out so that no few of them dominate.

    A flip changes only the signs of these, and a quarter turn transposes them.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    # Unrelated pictures that are padded alike would otherwise look alike.
    rows, columns = (np.flatnonzero(np.ptp(grey, axis=axis) > 12) for axis in (1, 0))
    if len(rows) < 8 or len(columns) < 8:
        return np.zeros((FREQUENCIES, FREQUENCIES))
    inside = grey[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].astype(np.float32)
    spectrum = cv2.dct(cv2.resize(inside, (SIDE, SIDE), interpolation=cv2.INTER_AREA))[:FREQUENCIES, :FREQUENCIES]
    spectrum = spectrum * np.hypot(*np.ogrid[:FREQUENCIES, :FREQUENCIES])
    spectrum = np.sign(spectrum) * np.abs(spectrum) ** COMPRESSION * _WEIGHTS
    return spectrum / max(float(np.linalg.norm(spectrum)), 1e-9)


# A horizon or a pole is all in the first row or column, and many scenes share one.
_WEIGHTS = np.ones((FREQUENCIES, FREQUENCIES))
_WEIGHTS[0] = _WEIGHTS[:, 0] = AXIS_WEIGHT


def parities(looks: Array) -> list[Array]:
    """The frequencies in four sets, by which flips change their sign: none, each one alone, or either."""
    quarters = (looks[:, row::2, column::2] for row in (0, 1) for column in (0, 1))
    return [np.ascontiguousarray(quarter).reshape(len(looks), -1) for quarter in quarters]


def similarity(looks: Array, references: list[Array]) -> Array:
    """(images, references) the best correlation over all eight flips and quarter turns, given their `parities`."""
    best = []
    for turned in (looks, looks.transpose(0, 2, 1)):
        same, across, down, both = (own @ theirs.T for own, theirs in zip(parities(turned), references))
        best.append(same + np.maximum(np.abs(across + down) + both, np.abs(across - down) - both))
    return np.maximum(*best)


# Points as x + iy around the centre of a 32x32 picture: one grid turned, flipped and zoomed, and one shifted.
_GRID = (np.arange(-11, 12, 2) + 1j * np.arange(-11, 12, 2)[:, None]).ravel()
_TURNS = np.exp(1j * np.radians(np.add.outer(np.arange(0, 360, 90), np.arange(-24, 25, 8)))).ravel()
_WARPED = np.vstack([np.outer(np.outer(_TURNS, [0.8, 0.9, 1, 1.12, 1.25]), grid) for grid in (_GRID, _GRID.conj())])
_SHIFTED = np.add.outer((np.arange(-4, 5) + 1j * np.arange(-4, 5)[:, None]).ravel(), _GRID)


def warped_similarity(first: Array, second: Array) -> float:
    """The best correlation over the crops, tilts and flips of augmentation. Too slow and too lenient for all pairs."""
    return float((_sampled(first, _WARPED) @ _sampled(second, _SHIFTED).T).max())


def _sampled(looks: Array, points: Array) -> Array:
    spectrum = np.sign(looks) * np.abs(looks / _WEIGHTS) ** (1 / COMPRESSION)
    edges = cv2.idct(np.pad(spectrum, (0, 32 - FREQUENCIES)).astype(np.float32))
    x, y = (np.asarray(part + 15.5, np.float32) for part in (points.real, points.imag))
    rows = cv2.remap(edges, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-9)
