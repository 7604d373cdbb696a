"""What an image looks like, in a few hundred bytes, and how alike two images are."""

import numpy as np

from pipeline.boxes import Array

SIDE, FREQUENCIES, CELLS = 48, 16, 6
COMPRESSION, AXIS_WEIGHT, STEPS = 0.7, 0.4, 64
FAINTEST = 10  # a spectrum shorter than this is a plain colour's rounding noise
_DISTANCES = np.hypot(*np.ogrid[:FREQUENCIES, :FREQUENCIES])
# A horizon or a pole is all in the first row or column, and many scenes share one.
_WEIGHTS = np.ones((FREQUENCIES, FREQUENCIES))
_WEIGHTS[0] = _WEIGHTS[:, 0] = AXIS_WEIGHT


def describe(image: Array) -> tuple[Array, Array]:
    """A BGR image's looks, (16, 16) int8, and its colours, (6, 6, 3) uint8. Both are zero for a blank image.

    The looks are the low frequencies of the picture inside any plain border, evened out so that no few of them
    dominate. A flip changes only their signs, and a quarter turn transposes them.
    """
    import cv2

    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    # Unrelated pictures that are padded alike would otherwise look alike.
    rows, columns = (np.flatnonzero(np.ptp(grey, axis=axis) > 12) for axis in (1, 0))
    if len(rows) < 8 or len(columns) < 8:
        return np.zeros((FREQUENCIES, FREQUENCIES), np.int8), np.zeros((CELLS, CELLS, 3), np.uint8)
    inside = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    small = cv2.resize(grey[inside].astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    spectrum = cv2.dct(small)[:FREQUENCIES, :FREQUENCIES] * _DISTANCES
    spectrum = _power(spectrum, COMPRESSION) * _WEIGHTS
    looks = np.round(spectrum * STEPS / max(float(np.linalg.norm(spectrum)), FAINTEST)).astype(np.int8)
    return looks, cv2.resize(image[inside], (CELLS, CELLS), interpolation=cv2.INTER_AREA)


def _power(values: Array, exponent: float) -> Array:
    return np.sign(values) * np.abs(values) ** exponent


def unit(looks: Array) -> Array:
    """(images, 16, 16) looks as float32 of length 1, so that a dot product is a correlation."""
    values = looks.astype(np.float32)
    values /= np.sqrt(np.einsum("ijk,ijk->i", values, values)).clip(1e-9)[:, None, None]
    return values


_SIGNS = np.array([np.ones(FREQUENCIES), np.resize([1, -1], FREQUENCIES)], np.int8)
_FLIPS = np.array([np.outer(down, across) for down in _SIGNS for across in _SIGNS])


def oriented(looks: Array, turns: Array) -> Array:
    """(images, 16, 16) each image's looks after one of the eight flips and quarter turns. Turn 0 changes nothing."""
    flipped = looks * _FLIPS[turns % 4]
    flipped[turns >= 4] = flipped[turns >= 4].transpose(0, 2, 1)
    return flipped


def parities(looks: Array) -> list[Array]:
    """The frequencies in four sets, by which flips change their sign: none, each one alone, or either."""
    quarters = (looks[:, row::2, column::2] for row in (0, 1) for column in (0, 1))
    return [np.ascontiguousarray(quarter).reshape(len(looks), -1) for quarter in quarters]


def similarity(looks: Array, references: list[Array]) -> Array:
    """(images, references) the best correlation over all eight orientations, for the price of two.

    `looks` have `unit` length, and `references` are the `parities` of such looks.
    """
    best = []
    for turned in (looks, looks.transpose(0, 2, 1)):
        same, across, down, both = (own @ theirs.T for own, theirs in zip(parities(turned), references))
        best.append(same + np.maximum(np.abs(across + down) + both, np.abs(across - down) - both))
    return np.maximum(*best)


def colour_distance(first: Array, second: Array) -> Array:
    """(pairs, 6, 6, 3) each -> (pairs,) in levels of 255. It is the median cell's, so a flame or a caption may come."""
    levels = np.abs(first.astype(np.int16) - second).reshape(len(first), CELLS * CELLS, 3).sum(axis=2)
    return np.sort(levels, axis=1)[:, CELLS * CELLS // 2] / 3


# Points as x + iy around the centre of a 32x32 picture: one grid turned, flipped and zoomed, and one shifted.
_LINE = np.arange(-11, 12, 2)
_GRID = (_LINE + 1j * _LINE[:, None]).ravel()
_TURNS = np.exp(1j * np.radians(np.add.outer(np.arange(0, 360, 90), np.arange(-24, 25, 8)))).ravel()
_WARPED = np.vstack([np.outer(np.outer(_TURNS, [0.8, 0.9, 1, 1.12, 1.25]), grid) for grid in (_GRID, _GRID.conj())])
_SHIFTED = np.add.outer((np.arange(-4, 5) + 1j * np.arange(-4, 5)[:, None]).ravel(), _GRID)
_WARPED_MAP, _SHIFTED_MAP = (
    np.dstack([points.real + 15.5, points.imag + 15.5]).astype(np.float32) for points in (_WARPED, _SHIFTED)
)


def warped_similarity(looks: Array, colours: Array) -> Array:
    """(images - 1,) how well the first image fits each other one, after the best crop, tilt and flip of augmentation.

    It is two parts the correlation of edges and one part that of colours. It is too slow and too lenient for all pairs.
    """
    warped, fits = _edges_at(looks[0], _WARPED_MAP), []
    for other_looks, other_colours in zip(looks[1:], colours[1:]):
        shifted = _edges_at(other_looks, _SHIFTED_MAP)
        warp, shift = divmod(int((warped @ shifted.T).argmax()), len(shifted))
        detail = _without_bands(warped[warp]) @ _without_bands(shifted[shift])
        colour = _colours_at(colours[0], _WARPED_MAP[warp]) @ _colours_at(other_colours, _SHIFTED_MAP[shift])
        fits.append((2 * detail + colour) / 3)
    return np.array(fits)


def _sampled(picture: Array, points: Array) -> Array:
    """At (rows, columns, 2) float32 x and y. Beyond its edges, the picture is mirrored."""
    import cv2

    x, y = cv2.split(points)
    return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _edges_at(looks: Array, points: Array) -> Array:
    import cv2

    spectrum = np.zeros((32, 32), np.float32)
    spectrum[:FREQUENCIES, :FREQUENCIES] = _power(looks / _WEIGHTS, 1 / COMPRESSION) * _DISTANCES**0.25
    edges = _power(cv2.idct(spectrum), 0.5)  # so that one strong edge, which many photos share, doesn't decide
    return _standardised(_sampled(edges, points))


def _without_bands(edges: Array) -> Array:
    """Any two horizons can be laid on each other, so what runs right across or down doesn't count."""
    square = edges.reshape(len(_LINE), len(_LINE))
    square = square - square.mean(axis=1, keepdims=True)
    return _standardised((square - square.mean(axis=0)).reshape(1, -1))[0]


def _colours_at(colours: Array, points: Array) -> Array:
    cells = (points[None] + 0.5) * np.float32(CELLS / 32) - 0.5
    return _standardised(_sampled(colours.astype(np.float32), cells).reshape(1, -1))[0]


def _standardised(rows: Array) -> Array:
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(1e-9)[:, None]
    return rows
