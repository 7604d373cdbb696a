"""Puts labels on their images as those really are."""

from dataclasses import replace

import numpy as np

from pipeline.data.labelset import LabelSet, header_or_none
from pipeline.errors import InputError

ENOUGH_BOXES = 5  # to tell a convention from a slip


def fitted_to_images(labels: LabelSet) -> LabelSet:
    """In the pixels of the images at `labels.paths`: resized since labelling, or turned upright by EXIF."""
    headers = [header_or_none(path) for path in labels.paths]
    sizes = np.array([header[:2] if header else size for header, size in zip(headers, labels.sizes)], np.int64)
    sizes = sizes.reshape(-1, 2)
    labels = labels.with_sizes(sizes)
    if labels.unsized_unit == "pixels":
        _require_pixel_corners(labels)
    differing = np.flatnonzero((labels.sizes != sizes).any(axis=1))
    xyxy = labels.boxes.xyxy.copy()
    rows_of = labels.boxes.rows_by_image(len(labels)) if len(differing) else []
    for image in differing:
        header, stated, rows = headers[image], labels.sizes[image], rows_of[image]
        points = xyxy[rows].reshape(-1, 2, 2) / stated
        if header and header.orientation in (5, 6, 7, 8) and (stated[0] > stated[1]) != (header.width > header.height):
            mirrored = np.array([header.orientation in (6, 7), header.orientation in (7, 8)])
            points = np.sort(np.where(mirrored, 1 - points[..., ::-1], points[..., ::-1]), axis=1)
        xyxy[rows] = (points * sizes[image]).reshape(-1, 4)
    fitted = replace(labels, sizes=sizes, boxes=labels.boxes.moved_to(xyxy))
    return fitted.noting("size_differs_from_label", [labels.where(image) for image in differing])


def _require_pixel_corners(labels: LabelSet) -> None:
    """Converters put normalised numbers, or a far corner, where a format has pixels and a width."""
    boxes = labels.boxes[np.flatnonzero(labels.sizes[labels.boxes.images].all(axis=1))]
    if not len(boxes):
        return
    example = labels.where(boxes.images[0])
    if 0 < boxes.xyxy.max() <= 2:
        raise InputError(
            f"The boxes of {example} and the rest are normalised, but their format is in pixels. Multiply them by "
            "each image's width and height."
        )
    limits = labels.sizes[boxes.images] * 1.02
    near, far = boxes.xyxy[:, :2], boxes.xyxy[:, 2:]
    fits_as_corner = ((far - near > near) & (far - near <= limits)).all()
    if len(boxes) >= ENOUGH_BOXES and fits_as_corner and (far > limits).any(axis=1).mean() > 0.3:
        raise InputError(
            f"The boxes of {example} and the rest leave their images, and would fit if each width and height were a "
            "far corner. Write them as x, y, width, height."
        )
