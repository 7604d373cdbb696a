"""The one box table, and box geometry. Coordinates are continuous pixels, as x1, y1, x2, y2."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


class Merging(msgspec.Struct, frozen=True):
    """How a network's overlapping boxes of one class become one. The default is Ultralytics' own."""

    iou: float = 0.7  # a box is dropped if it overlaps a better one by more than this
    voting: bool = False  # whether each kept box moves to the weighted mean of those that overlap it

    def __str__(self) -> str:
        return f"NMS at {self.iou:g}, with voting" if self.voting else f"NMS at {self.iou:g}"


@dataclass(frozen=True, init=False, eq=False)
class Boxes:
    """Labels or predictions as parallel arrays, checked when built and indexed like an array."""

    xyxy: Array  # (N, 4) float64
    classes: Array  # (N,) index into a list of class names
    scores: Array  # (N,) confidence; 1 for labels
    images: Array  # (N,) index into a list of images; 0 by default
    crowd: Array  # (N,) COCO's iscrowd
    difficult: Array  # (N,) VOC's difficult
    box_area: Array  # (N,) width * height; stored because (x + w) - x is not always w, and an IoU can hinge on it
    object_area: Array  # (N,) what COCO's size ranges go by: a label's mask area, if it has one

    def __init__(
        self,
        xyxy: ArrayLike = (),
        classes: ArrayLike = (),
        scores: ArrayLike | None = None,
        images: ArrayLike | None = None,
        crowd: ArrayLike | None = None,
        difficult: ArrayLike | None = None,
        box_area: ArrayLike | None = None,
        object_area: ArrayLike | None = None,
    ) -> None:
        corners = _four_columns(xyxy)
        if not np.isfinite(corners).all():
            raise ValueError("boxes hold NaN or infinity")
        width = corners[:, 2] - corners[:, 0]
        height = corners[:, 3] - corners[:, 1]
        if (width < 0).any() or (height < 0).any():
            raise ValueError("a box has x2 < x1 or y2 < y1; for x, y, width, height use Boxes.from_xywh")
        object.__setattr__(self, "xyxy", corners)
        box_area = width * height if box_area is None else box_area
        self._set("classes", classes, np.int64)
        self._set("scores", np.ones(len(corners)) if scores is None else scores, np.float64)
        self._set("images", images, np.int64)
        self._set("crowd", crowd, np.bool_)
        self._set("difficult", difficult, np.bool_)
        self._set("box_area", box_area, np.float64)
        self._set("object_area", box_area if object_area is None else object_area, np.float64)

    def _set(self, name: str, values: ArrayLike | None, dtype: type) -> None:
        given = np.zeros(len(self), dtype) if values is None else np.asarray(values)
        if given.shape != (len(self),):
            raise ValueError(f"{name} has shape {given.shape}, but there are {len(self)} boxes")
        if given.dtype.kind == "f" and not np.isfinite(given).all():
            raise ValueError(f"{name} hold NaN or infinity")
        column: Array = np.ascontiguousarray(given, dtype=dtype)
        if dtype is np.int64 and ((column < 0).any() or (column is not given and (column != given).any())):
            raise ValueError(f"{name} must be whole numbers from 0")
        object.__setattr__(self, name, column)

    @classmethod
    def from_xywh(cls, xywh: ArrayLike, classes: ArrayLike, **columns: Any) -> Boxes:
        """From COCO's x, y, width, height."""
        xyxy = _four_columns(xywh).copy()
        box_area = xyxy[:, 2] * xyxy[:, 3]
        xyxy[:, 2] += xyxy[:, 0]
        xyxy[:, 3] += xyxy[:, 1]
        return cls(xyxy, classes, box_area=box_area, **columns)

    @classmethod
    def concatenate(cls, tables: Sequence[Boxes]) -> Boxes:
        """The tables' rows, one after another, with `images` as they were."""
        tables = tables or [cls()]
        names = [field.name for field in fields(cls)]
        return cls._unchecked({name: np.concatenate([getattr(table, name) for table in tables]) for name in names})

    @classmethod
    def stack(cls, per_image: Sequence[Boxes]) -> Boxes:
        """One table from one table per image, with `images` counting them."""
        images = np.repeat(np.arange(len(per_image)), [len(table) for table in per_image])
        return replace(cls.concatenate(per_image), images=images)

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: Array | slice) -> Boxes:
        if self.xyxy[:, 0][rows].ndim != 1:
            raise ValueError("boxes are indexed by a slice, a mask or a list of rows")
        return self._unchecked({name: np.ascontiguousarray(column[rows]) for name, column in vars(self).items()})

    @classmethod
    def _unchecked(cls, columns: dict[str, Array]) -> Boxes:
        """From columns that are known to be sound. The checks would cost a frame as much as its NMS."""
        boxes = object.__new__(cls)
        vars(boxes).update(columns)
        return boxes

    def best_first(self) -> Boxes:
        """By falling score. Equal scores keep their order."""
        return self[np.argsort(-self.scores, kind="stable")]

    def shifted(self, right: float, down: float) -> Boxes:
        """The same boxes, moved by this many pixels."""
        return self._unchecked(vars(self) | {"xyxy": self.xyxy + np.array([right, down, right, down])})

    def moved_to(self, xyxy: Array) -> Boxes:
        """The same boxes at new corners. Areas follow the boxes that changed."""
        box_area = np.where((xyxy == self.xyxy).all(axis=1), self.box_area, area(xyxy))
        growth = np.divide(box_area, self.box_area, out=np.ones(len(self)), where=self.box_area > 0)
        return replace(self, xyxy=xyxy, box_area=box_area, object_area=self.object_area * growth)

    def clipped(self, sizes: Array) -> Boxes:
        """Cut to the images' edges. `sizes` is (images, 2): width, height."""
        return self.moved_to(self.xyxy.clip(0, np.tile(sizes[self.images], 2)))

    def rows_by_image(self, image_count: int) -> list[Array]:
        """For each image, the rows of its boxes, in table order."""
        order = np.argsort(self.images, kind="stable")
        return np.split(order, np.searchsorted(self.images[order], np.arange(1, image_count)))[:image_count]

    def of_images(self, images: Array) -> Boxes:
        """The boxes of these distinct images, renumbered by their place in `images`."""
        place = np.full(max(self.images.max(initial=0), images.max(initial=0)) + 1, -1)
        place[images] = np.arange(len(images))
        kept = self[place[self.images] >= 0]
        return replace(kept, images=place[kept.images])


def _four_columns(values: ArrayLike) -> Array:
    table = np.ascontiguousarray(values, dtype=np.float64)
    if table.size == 0:
        return table.reshape(0, 4)
    if table.ndim != 2 or table.shape[1] != 4:
        raise ValueError(f"boxes must have shape (N, 4), not {table.shape}")
    return table


def area(xyxy: Array) -> Array:
    """(..., 4) -> (...)."""
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def intersection(a: Array, b: Array) -> Array:
    """The area shared by boxes a and b, (..., 4) each, broadcast against each other."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def ratio(part: Array, whole: Array) -> Array:
    """part / whole, and 0 where the whole is 0."""
    return np.divide(part, whole, out=np.zeros(np.shape(part), np.result_type(part, whole, 1.0)), where=whole > 0)


def pairwise_iou(a: Array, b: Array) -> Array:
    """(N, 4), (M, 4) -> (N, M). A box with no area has IoU 0 with everything."""
    shared = intersection(a[:, None], b[None])
    return ratio(shared, area(a)[:, None] + area(b)[None] - shared)


def corners_from_centres(cxcywh: Array) -> Array:
    """(N, 4) centre x, centre y, width, height -> (N, 4) corners."""
    return np.hstack([cxcywh[:, :2] - cxcywh[:, 2:] / 2, cxcywh[:, :2] + cxcywh[:, 2:] / 2])


def centres_from_corners(xyxy: Array) -> Array:
    """(N, 4) corners -> (N, 4) centre x, centre y, width, height."""
    return np.hstack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]])


def tile_grid(width: int, height: int, side: int, overlap: float = 0.2) -> Array:
    """(N, 4) whole-pixel corners of equal tiles that cover an image, row by row.

    Tiles are `side` square, or as long as the image where that is shorter. They are spread evenly, and neighbours
    share at least the fraction `overlap` of a side.
    """

    def starts(length: int) -> Array:
        slack = max(length - side, 0)
        return np.linspace(0, slack, 1 + math.ceil(slack / (side * (1 - overlap)))).round().astype(np.int64)

    left, top = (grid.ravel() for grid in np.meshgrid(starts(width), starts(height)))
    return np.column_stack([left, top, left + min(side, width), top + min(side, height)])
