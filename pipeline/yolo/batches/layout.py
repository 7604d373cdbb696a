"""The random choices for one batch: where each picture lands, its colours, and the labels that follow from that.

A sample is cut from a canvas of twice the network's side, on which four pictures meet at the centre (a mosaic) or one
lies alone. Coordinates are in pixels, with a pixel's centre at a half.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.boxes import Array
from pipeline.yolo.batches.pictures import Pictures

FILLS = (114, 0)  # the grey that pads a frame, and the black of bars, so that neither comes to mean anything
ENDS_AT_CENTRE = np.array([[1, 1], [0, 1], [1, 0], [0, 0]])  # in x and y, for each of a mosaic's pictures
MIXUP_EVENNESS = 32.0  # of the beta distribution; Ultralytics' value, as are the three limits below
LEAST_SIDE, LEAST_VISIBLE, MOST_ELONGATED = 2, 0.1, 100
LEAST_ZOOM = 0.01  # keeps a warp invertible


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Ultralytics' options of these names, with their meanings, and one of our own."""

    mosaic: float
    mixup: float
    scale: tuple[float, float]  # the least and the greatest zoom
    translate: float
    degrees: float
    shear: float
    fliplr: float
    flipud: float
    hsv_h: float
    hsv_s: float
    hsv_v: float
    stretch: float = 0.0  # by how much width may grow against height, or the reverse


class Layout(NamedTuple):
    """Arrays as drawn, or the same as tensors."""

    pictures: Any  # (samples, 4) indexes
    sizes: Any  # (samples, 4, 2) width and height; 0 for the three unused places of a picture alone
    corners: Any  # (samples, 4, 2) each picture's top left on the canvas
    warps: Any  # (samples, 3, 3) from the canvas to the sample
    inverses: Any  # (samples, 3, 3) and back
    fills: Any  # (samples,) the level of the empty canvas
    colours: Any  # (samples, 3) turns of hue, and factors of saturation and value
    partners: Any  # (samples,) the sample that mixup lays over each
    blends: Any  # (samples,) the partner's weight; 0 without mixup


def draw_layout(
    pictures: Pictures, chosen: Array, labelled: int, augmentation: Augmentation, random: np.random.Generator
) -> Layout:
    """`chosen` is (samples, 4) indexes of pictures, of which the first in each row is always used.

    Mixup stays among the first `labelled` samples, or it would lay unlabelled fires over them.
    """
    count = len(chosen)
    side = pictures.side
    is_mosaic = random.random(count) < augmentation.mosaic
    places = np.argsort(random.random((count, 4)), axis=1)
    sizes = pictures.sizes[chosen]
    sizes[~is_mosaic, 1:] = 0
    corners = side - np.where(is_mosaic[:, None, None], sizes * ENDS_AT_CENTRE[places], sizes // 2)
    off_centre = random.uniform(-side / 2, side / 2, (count, 2)) * is_mosaic[:, None]
    gains = random.uniform(-1, 1, (count, 3)) * [augmentation.hsv_h, augmentation.hsv_s, augmentation.hsv_v]
    partners = np.arange(count)
    partners[:labelled] = np.roll(partners[:labelled], 1)
    is_mixed = (random.random(count) < augmentation.mixup) & (partners != np.arange(count))
    warps = _draw_warps(side + off_centre, side, augmentation, random)
    return Layout(
        pictures=chosen,
        sizes=sizes,
        corners=corners,
        warps=warps.astype(np.float32),
        inverses=np.linalg.inv(warps).astype(np.float32),
        fills=random.choice(FILLS, count),
        colours=(gains + np.array([0, 1, 1])).astype(np.float32),
        partners=partners,
        blends=(random.beta(MIXUP_EVENNESS, MIXUP_EVENNESS, count) * is_mixed).astype(np.float32),
    )


def _draw_warps(focus: Array, side: int, augmentation: Augmentation, random: np.random.Generator) -> Array:
    """Each (samples, 2) `focus` on the canvas lands near the sample's centre."""
    count = len(focus)
    angle = np.radians(random.uniform(-augmentation.degrees, augmentation.degrees, count))
    turn = np.stack([np.cos(angle), np.sin(angle), -np.sin(angle), np.cos(angle)], axis=1).reshape(count, 2, 2)
    slant = np.tan(np.radians(random.uniform(-augmentation.shear, augmentation.shear, (count, 2, 2))))
    shear = np.where(np.eye(2, dtype=bool), 1, slant)
    zoom = np.maximum(random.uniform(*augmentation.scale, (count, 1)), LEAST_ZOOM)
    stretch = (1 + augmentation.stretch) ** (random.uniform(-0.5, 0.5, (count, 1)) * [1, -1])
    flips = np.where(random.random((count, 2)) < [augmentation.fliplr, augmentation.flipud], -1, 1)
    linear = (zoom * stretch * flips)[:, :, None] * (shear @ turn)
    centre = side * random.uniform(0.5 - augmentation.translate, 0.5 + augmentation.translate, (count, 2))
    warps = np.tile(np.eye(3), (count, 1, 1))
    warps[:, :2, :2] = linear
    warps[:, :2, 2] = centre - np.einsum("sij,sj->si", linear, focus)
    return warps


def place_labels(pictures: Pictures, layout: Layout) -> Array:
    """(boxes, 6) float32, in order of sample: the sample, the class, and x1 y1 x2 y2 in its pixels.

    As in Ultralytics, a box goes only if the warp leaves a sliver of it.
    """
    samples, places = np.nonzero(layout.sizes[..., 0])
    each = [pictures.labels[index] for index in layout.pictures[samples, places]]
    counts = [len(labels) for labels in each]
    samples, places = samples.repeat(counts), places.repeat(counts)
    labels = np.concatenate(each)
    points = labels[:, [[1, 2], [3, 2], [1, 4], [3, 4]]] + layout.corners[samples, places, None]
    warps = layout.warps[samples]
    points = np.einsum("bij,bpj->bpi", warps[:, :2, :2], points) + warps[:, None, :2, 2]
    whole = np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)
    visible = whole.clip(0, pictures.side)
    sides = visible[:, 2:] - visible[:, :2]
    whole_area = (labels[:, 3:] - labels[:, 1:3]).prod(axis=1) * np.abs(np.linalg.det(warps))
    kept = (sides.min(axis=1) > LEAST_SIDE) & (sides.prod(axis=1) > LEAST_VISIBLE * whole_area)
    kept &= sides.max(axis=1) < MOST_ELONGATED * sides.min(axis=1)
    placed = np.column_stack([samples, labels[:, 0], visible])[kept].astype(np.float32)
    parts = [placed]
    for sample in np.flatnonzero(layout.blends):
        borrowed = placed[placed[:, 0] == layout.partners[sample]]
        borrowed[:, 0] = sample
        parts.append(borrowed)
    placed = np.concatenate(parts)
    return placed[np.argsort(placed[:, 0], kind="stable")]
