"""Zones in which nothing alarms. They are (N, 4) corners, normalised to the frame."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from pipeline.alarm.folder import ZONES, Corners
from pipeline.boxes import Array, area, intersection, ratio
from pipeline.stored import Stored, read_document, write_document

MOSTLY = 0.5  # of a box's area, for it to be inside the zones
MOST_ZONES = 100  # for a camera: from ignore=, and as many drawn


class DrawnZones(Stored, frozen=True, tag=1):
    """zones.json: those drawn on the page, by camera."""

    cameras: dict[str, list[Corners]]


def is_zone(corners: Sequence[float]) -> bool:
    return len(corners) == 4 and 0 <= corners[0] < corners[2] <= 1 and 0 <= corners[1] < corners[3] <= 1


class Zones:
    """The union of some zones, so that an overlap counts once."""

    def __init__(self, zones: Iterable[Sequence[float]] = ()) -> None:
        corners = np.array(list(zones), np.float64).reshape(-1, 4)
        # Their edges cut the frame into cells, each of which is wholly inside a zone or wholly outside.
        xs, ys = np.unique(corners[:, 0::2]), np.unique(corners[:, 1::2])
        left, top = np.meshgrid(xs[:-1], ys[:-1])
        right, bottom = np.meshgrid(xs[1:], ys[1:])
        cells = np.stack([left, top, right, bottom], axis=-1).reshape(-1, 4)
        self._cells = cells[(intersection(cells[:, None], corners[None]) > 0).any(axis=1)]

    def coverage(self, xyxy: Array) -> Array:
        """(N, 4) normalised boxes -> (N,) the share of each that lies in a zone."""
        return ratio(intersection(xyxy[:, None], self._cells[None]).sum(axis=1), area(xyxy))

    def hide(self, xyxy: Array) -> Array:
        """(N, 4) normalised boxes -> (N,) whether each is mostly inside."""
        return self.coverage(xyxy) > MOSTLY


def read_drawn(folder: Path) -> dict[str, list[Corners]]:
    return read_document(folder / ZONES, DrawnZones).cameras if (folder / ZONES).exists() else {}


def write_drawn(folder: Path, cameras: dict[str, list[Corners]]) -> None:
    write_document(folder / ZONES, DrawnZones(cameras))
