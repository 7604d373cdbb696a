"""The crops that a set of pictures is looked at in, which are enough to score it with any classifier."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.inference.second_look.classifier import alarm_scores
from pipeline.inference.second_look.crops import crop_around, picture_bounds, rows_to_look_at
from pipeline.inference.second_look.embedding import Embedder
from pipeline.machine import ordered_map

Item = TypeVar("Item")
Done = TypeVar("Done")


@dataclass(frozen=True)
class Looks:
    vectors: Array  # (N, width)
    confidence: Array  # (N,) the detector's
    pictures: Array  # (N,) each crop's picture
    burning: Array  # (pictures,) bool

    def __getitem__(self, rows: Array) -> Looks:
        return Looks(self.vectors[rows], self.confidence[rows], self.pictures[rows], self.burning)

    def from_confidence(self, least: float) -> Looks:
        """With confidence 0 for the boxes under this, which a Judge never looks at."""
        return replace(self, confidence=np.where(self.confidence >= least, self.confidence, 0))

    def best(self, values: Array) -> Array:
        """(N,) a value for each crop -> (pictures,) the highest, and at least 0."""
        best = np.zeros(len(self.burning))
        np.maximum.at(best, self.pictures, values)
        return best

    def crop_scores(self, likeness: Array) -> Array:
        return alarm_scores(likeness, self.confidence)

    def scores(self, likeness: Array) -> Array:
        """(N,) each crop's likeness -> (pictures,) alarm scores."""
        return self.best(self.crop_scores(likeness))


def look_at(candidates: Callable[[int], tuple[Array, Boxes]], burning: Array, embed: Embedder, title: str) -> Looks:
    """The crops that a Judge would pick. `candidates` gives a picture's frame and boxes by its index."""

    def look(at: int) -> list[tuple[Array, float, int]]:
        frame, boxes = candidates(at)
        bounds = picture_bounds(frame)
        rows = rows_to_look_at(boxes, bounds)
        return [(embed(crop_around(frame, boxes.xyxy[row], bounds)), boxes.scores[row], at) for row in rows]

    looks = [one for picture in on_all_cores(look, range(len(burning)), title) for one in picture]
    return Looks(
        vectors=np.array([vector for vector, _, _ in looks], np.float32).reshape(-1, embed.width),
        confidence=np.array([confidence for _, confidence, _ in looks], float),
        pictures=np.array([picture for _, _, picture in looks], int),
        burning=burning,
    )


def on_all_cores(work: Callable[[Item], Done], items: Sequence[Item], title: str) -> list[Done]:
    from threadpoolctl import threadpool_limits
    from tqdm import tqdm

    with threadpool_limits(1, "blas"):  # its threads would only spin beside ours
        return list(tqdm(ordered_map(work, items), title, len(items), leave=False, disable=None))
