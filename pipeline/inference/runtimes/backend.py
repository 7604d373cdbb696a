"""What a runtime must give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.inference.letterbox import Letterbox

NO_BOXES = Boxes()


class NotANumber(Exception):
    """The network gave NaN, which must never pass for "no fire"."""


@dataclass(frozen=True)
class Cutoffs:
    """The least scores, (classes,) each."""

    box: Array  # of a box in the end
    candidate: Array  # of a cell that may vote on a box's place


class Backend(Protocol):
    """A started network with its own decoder. Safe to call from several threads."""

    batch: int  # the most frames in a call
    threads: int  # calls that it pays to make at once

    def __call__(self, frames: Sequence[Array], letterboxes: Sequence[Letterbox], cutoffs: Cutoffs) -> list[Boxes]:
        """Frames with one canvas size -> for each, every cell whose best class reaches `cutoffs.candidate`.

        The boxes are in the canvas's pixels, unclipped and unmerged. If none reaches `cutoffs.box`, none is needed.
        """

    def expect(self, canvas: tuple[int, int]) -> None:
        """Many canvases of this height and width are coming."""

    def forward(self, canvases: Array) -> object:
        """Runs the network alone on (batch, height, width, 3) uint8, and waits for it."""


def from_table(table: Array, cutoffs: Cutoffs) -> Boxes:
    """(cells, 6) x1, y1, x2, y2, score and class -> the candidates."""
    if np.isnan(table[:, 4]).any():
        raise NotANumber
    classes = table[:, 5].astype(np.int64)
    kept = table[:, 4] >= cutoffs.candidate[classes]
    if not kept.any():
        return NO_BOXES
    rows = table[kept].astype(np.float64)
    if not np.isfinite(rows).all():
        raise NotANumber
    return Boxes(np.hstack([rows[:, :2], np.maximum(rows[:, 2:4], rows[:, :2])]), classes[kept], rows[:, 4])
