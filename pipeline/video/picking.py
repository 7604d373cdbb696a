"""Picks a few varied frames from any number, in one pass and in constant memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, TypeVar

import cv2
import numpy as np

from pipeline.boxes import Array, Boxes, pairwise_iou
from pipeline.files import write_bytes
from pipeline.video.overlay import jpeg

Item = TypeVar("Item")
Reason = Literal["flagged", "unsure", "varied"]
# Most wanted first, with each one's part of the places when there are too few for all.
QUOTAS: dict[Reason, float] = {"flagged": 0.5, "unsure": 0.3, "varied": 0.2}
SAMPLED_FPS = 2  # of a video; frames that are closer together are nearly always near copies
QUALITY = 95
THUMBNAIL = (24, 16)
NEAR = 8.0  # grey levels, root mean square between thumbnails: above noise and compression, below a passer-by
NEAR_CELL = 64.0  # the same for any one cell, so that a small fire that the model misses is still new
UNRELATED = 40.0
MID_GREY, DARKEST = 110, 30
SAME_CELL, SAME_VIEW = 16, 0.5  # frames show one view if this part of their thumbnails is within so many grey levels
SAME_THING = 0.3  # IoU
FEWEST_OF_A_VIEW, VIEW_QUOTA = 40, 0.2  # a view has the larger of this number and this part of the places


@dataclass(frozen=True, eq=False)
class Candidate(Generic[Item]):
    item: Item
    thumbnail: Array  # from `thumbnail`
    reason: Reason
    boxes: Boxes  # what the model sees in it, normalised


def thumbnail(pixels: Array) -> Array:
    """(height, width, 3) uint8 -> a short float32 vector. Sampling before averaging makes any size cost the same."""
    sampled = cv2.resize(pixels, (THUMBNAIL[0] * 6, THUMBNAIL[1] * 6), interpolation=cv2.INTER_LINEAR)
    levels = cv2.resize(sampled, THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    # Most of the brightness is evened out: a camera's hunting exposure is nothing new, but dusk is.
    return levels * (MID_GREY / max(float(levels.mean()), DARKEST)) ** 0.75


class Picker(Generic[Item]):
    """Holds at most `count` candidates. When it is full, the one that added least makes room.

    Frames that have no file of their own are held as JPEG files in `folder`.
    """

    def __init__(self, count: int, folder: Path) -> None:
        self._count = count
        self._folder = folder
        self._files: dict[Candidate[Item], Path] = {}
        self._most_of_a_view = max(FEWEST_OF_A_VIEW, round(count * VIEW_QUOTA))
        self._thumbnails = np.zeros((count + 1, THUMBNAIL[0] * THUMBNAIL[1] * 3), np.float32)
        self._novelty: list[float] = []
        self.kept: list[Candidate[Item]] = []  # in no particular order
        self.near_copies = 0

    def offer(self, new: Candidate[Item]) -> bool:
        """Whether it is kept, for now."""
        dropped = self._admit(new)
        if dropped in self._files:
            self._files.pop(dropped).unlink()
        return dropped is not new

    def offer_frame(self, new: Candidate[Item], name: str, pixels: Array) -> None:
        """Offers it, and holds its pixels in a file of this name for as long as it is kept."""
        if self.offer(new):
            self._files[new] = self._folder / name
            write_bytes(self._folder / name, jpeg(pixels, QUALITY))

    def file_of(self, kept: Candidate[Item]) -> Path | None:
        return self._files.get(kept)

    def _admit(self, new: Candidate[Item]) -> Candidate[Item] | None:
        """Returns the candidate that is dropped, which may be the new one itself."""
        differences = np.abs(self._thumbnails[: len(self.kept)] - new.thumbnail)
        overall = np.sqrt(np.einsum("ij,ij->i", differences, differences) / differences.shape[1])
        distances = np.maximum(overall, differences.max(axis=1) * NEAR / NEAR_CELL)
        novelty = float(distances.min(initial=UNRELATED))
        if near := [row for row in np.argsort(distances) if distances[row] < NEAR]:
            twin = next((row for row in near if _shows_all(self.kept[row], new)), None)
            if twin is not None and _rank(self.kept[twin]) <= _rank(new):
                self.near_copies += 1
                return new
            # It shows something more than its near copies. It takes the place of one that shows nothing else.
            lesser = next((row for row in near if _shows_all(new, self.kept[row])), None)
            if lesser is not None and _rank(new) <= _rank(self.kept[lesser]):
                self.near_copies += 1
                replaced = self.kept[lesser]
                self.kept[lesser] = new
                self._thumbnails[lesser] = new.thumbnail
                return replaced
            novelty = NEAR * (1 + new.boxes.scores.max(initial=0))
        view = np.flatnonzero((differences < SAME_CELL).mean(axis=1) >= SAME_VIEW).tolist()
        view.append(len(self.kept))
        self._thumbnails[len(self.kept)] = new.thumbnail
        self._novelty.append(novelty)
        self.kept.append(new)
        if len(view) > self._most_of_a_view:
            return self._drop_one_of(view)
        if len(self.kept) > self._count:
            return self._drop_one_of(range(len(self.kept)))
        return None

    def _drop_one_of(self, rows: Sequence[int]) -> Candidate[Item]:
        """Of the reason that is furthest over its quota, the one that was least new when it came."""
        counts = Counter(self.kept[row].reason for row in rows)
        crowded = max(counts, key=lambda reason: (counts[reason] - 0.5) / QUOTAS[reason])
        row = min((row for row in rows if self.kept[row].reason == crowded), key=self._worth)
        dropped = self.kept[row]
        last = len(self.kept) - 1
        self.kept[row] = self.kept[last]
        self._novelty[row] = self._novelty[last]
        self._thumbnails[row] = self._thumbnails[last]
        del self.kept[last], self._novelty[last]
        return dropped

    def _worth(self, row: int) -> tuple[float, float]:
        # Among unrelated pictures the thumbnail's sum serves as a lot, so that the first files aren't favoured.
        return self._novelty[row], float(self._thumbnails[row].sum() % 97)


def _rank(candidate: Candidate[Item]) -> int:
    return list(QUOTAS).index(candidate.reason)


def _shows_all(one: Candidate[Item], other: Candidate[Item]) -> bool:
    """Whether `one` has a box of the same class at the place of each of `other`'s."""
    if not len(other.boxes):
        return True
    same_place = pairwise_iou(other.boxes.xyxy, one.boxes.xyxy) >= SAME_THING
    return bool((same_place & (other.boxes.classes[:, None] == one.boxes.classes)).any(axis=1).all())
