"""Tries other readings of predictions' numbers against the labels, on a sample that keeps this to milliseconds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.boxes import Array, Boxes, area, intersection, ratio
from pipeline.data.labelset import LabelSet
from pipeline.data.predictions.conventions import (
    BOX_FORMATS,
    NORMALISED,
    PIXELS,
    RESIZINGS,
    BoxFormat,
    Frame,
    corners,
    placement,
)
from pipeline.data.predictions.reading import Reading, Written
from pipeline.metrics.sorting import ranges

SAMPLED_IMAGES, SAMPLED_ROWS = 400, 12_000
TRIED_PAIRS, FEWEST_TRIED = 1500, 40
PLAINLY_RIGHT = 0.8  # a mean fit that no other reading need be tried against
MOST_BY_CHANCE = 0.25
_SQUARES = [100, 300, 513, 600, 800, 1000, 1080, 1333, 1600, 1920, 2048, *range(96, 1568, 32)]
_OBLONGS = [(320, 240), (640, 360), (640, 384), (640, 480), (800, 600), (1280, 720), (1333, 800), (1920, 1080)]
USUAL_SIZES = np.array([*((side, side) for side in _SQUARES), *_OBLONGS])


@dataclass(frozen=True)
class Candidate:
    written: Written
    box_format: BoxFormat
    frame: Frame


@dataclass(frozen=True)
class Pairs:
    """Some predictions, each beside every label of an image."""

    rows: Array  # (predictions,)
    starts: Array  # (predictions,) where each one's pairs begin
    predictions: Array  # (pairs,) index `rows`
    labels: Array  # (pairs,) rows of the label table


def sampled_rows(images: Array, count: int) -> Array:
    """Every prediction of some images that are spread over all `count` of them."""
    per_image = np.bincount(images, minlength=count)
    present = np.flatnonzero(per_image)
    wanted = min(SAMPLED_IMAGES, SAMPLED_ROWS * len(present) // max(len(images), 1) + 1)
    chosen = np.zeros(count, bool)
    chosen[present[np.linspace(0, len(present) - 1, min(wanted, len(present))).astype(int)]] = True
    return np.flatnonzero(chosen[images])


def surest_pairs(images: Array, scores: Array, truth: Boxes, most: int, shift: int = 0) -> Pairs:
    """The surest predictions, no more in an image than it has labels, in about `most` pairs at the most.

    With a `shift`, each is set beside the labels of another image.
    """
    counts = np.bincount(truth.images, minlength=images.max(initial=0) + 1)
    order = np.lexsort((-scores, images))
    ranks = np.arange(len(order)) - np.searchsorted(images[order], images[order])
    rows = order[ranks < counts[images[order]]]
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    within, far_beyond = np.searchsorted(np.cumsum(counts[images[rows]]), [most, 10 * most])
    rows = rows[: min(max(within, FEWEST_TRIED), far_beyond + 1)]  # crowded images need more pairs to show anything
    distinct, own = np.unique(images[rows], return_inverse=True)
    partners = np.roll(distinct, shift)[own]
    wanted = np.zeros(len(counts), bool)
    wanted[distinct] = True
    labels = np.flatnonzero(wanted[truth.images])
    labels = labels[np.argsort(truth.images[labels], kind="stable")]
    sizes = counts[partners]
    places = ranges(np.searchsorted(truth.images[labels], partners), sizes)
    return Pairs(rows, np.cumsum(sizes) - sizes, np.repeat(np.arange(len(rows)), sizes), labels[places])


def overlaps(xyxy: Array, truth: Boxes, pairs: Pairs) -> Array:
    """(..., predictions, 4) corners -> (..., pairs) IoU. Corners in the wrong order overlap nothing."""
    found, labelled = xyxy[..., pairs.predictions, :], truth.xyxy[pairs.labels]
    shared = intersection(found, labelled)
    return ratio(shared, area(found) + area(labelled) - shared)


def better_reading(ways: Sequence[Candidate], labels: LabelSet, reading: Reading) -> Candidate | None:
    """A reading that plainly fits the labels where the first of `ways` doesn't. Classes play no part.

    It must beat both the first reading and chance, which is its own fit to the labels of other images. A detector that
    is merely bad fits no better in one reading than in another.
    """
    usual = _Trial(ways[0].written, labels)
    own = usual.fit(ways[0])
    if not usual.count or own >= PLAINLY_RIGHT * usual.count:
        return None
    trials = [usual, *(_Trial(way.written, labels) for way in ways[1:])]
    tried = [
        (fit, one, trial) for way, trial in zip(ways, trials) if trial.count for fit, one in trial.best(way, reading)
    ]
    fit, candidate, trial = max(tried, key=lambda found: round(found[0], 3), default=(0, None, usual))
    if candidate is None:
        return None
    chance = 0.0
    if len(np.unique(trial.images)) > 1:
        chance = min(_Trial(candidate.written, labels, shift=1).fit(candidate), MOST_BY_CHANCE * trial.count)
    # One exact box is enough, and among more, a gain well beyond their noise.
    least_gain = 3 + 0.3 * np.sqrt(trial.count - 1)
    return candidate if fit >= max(1.5 * own, 2 * chance, max(own, chance) + least_gain) else None


class _Trial:
    """The sample of one way to take a file. A prediction's fit is 0 up to IoU 0.5, 0.65 at 0.75, and 3.9 at 1."""

    def __init__(self, written: Written, labels: LabelSet, shift: int = 0) -> None:
        rows = sampled_rows(written.images, len(labels))
        self.labels = labels
        self.pairs = surest_pairs(written.images[rows], written.scores[rows], labels.boxes, TRIED_PAIRS, shift)
        self.all_numbers = written.numbers[rows]
        self.numbers = self.all_numbers[self.pairs.rows]
        self.images = written.images[rows][self.pairs.rows]
        self.count = len(self.images)

    def fit(self, candidate: Candidate) -> float:
        frame = candidate.frame
        if not self.count or not can_place(frame.kind, self.labels):
            return 0.0
        return self._fits(candidate.box_format, frame.kind, np.array([[frame.width, frame.height]]))[0]

    def best(self, way: Candidate, reading: Reading) -> Iterator[tuple[float, Candidate]]:
        """The best size for each format and kind of frame that `reading` leaves open, the plainest first."""
        formats = dict.fromkeys([way.box_format] if reading.box_format else [way.box_format, *BOX_FORMATS])
        for box_format in formats:
            for frame in dict.fromkeys([way.frame] if reading.box_frame else [way.frame, PIXELS, NORMALISED]):
                candidate = replace(way, box_format=box_format, frame=frame)
                yield self.fit(candidate), candidate
        for box_format in () if reading.box_frame else formats:
            sizes = self._frame_sizes(box_format)
            for kind in RESIZINGS:
                if len(sizes) and can_place(kind, self.labels):
                    fits = self._fits(box_format, kind, sizes).round(3)
                    frame = Frame(kind, *sizes[fits.argmax()].tolist())
                    yield fits.max(), replace(way, box_format=box_format, frame=frame)

    def _frame_sizes(self, box_format: BoxFormat) -> Array:
        """The usual sizes that the boxes fit in, and the size that they fill, if that is not one of them."""
        ends = corners(self.all_numbers, box_format)[:, 2:]
        reach = np.quantile(ends, 0.99, axis=0, method="higher")
        if reach.max() <= 2:
            return np.array([[1, 1]])
        sizes = USUAL_SIZES[(0.8 * reach <= USUAL_SIZES).all(axis=1)]
        if len(ends) < FEWEST_TRIED:  # too few to show the frame's edges
            return sizes
        sizes = sizes[sizes.max(axis=1) <= 2 * reach.max()]
        filled = ends.max(axis=0).round().clip(1, 99_999).astype(int)
        usual = (np.abs(sizes / filled - 1) < 0.02).all(axis=1).any()
        return sizes if usual else np.vstack([sizes, filled])

    def _fits(self, box_format: BoxFormat, kind: str, frame_sizes: Array) -> Array:
        padding, scale = placement(kind, frame_sizes[:, None], self.labels.scales[self.images])
        xyxy = (corners(self.numbers, box_format) - np.tile(padding, 2)) * np.tile(scale, 2)
        best = np.maximum.reduceat(overlaps(xyxy, self.labels.boxes, self.pairs), self.pairs.starts, axis=1)
        return np.log(0.5 / (1.01 - best)).clip(0).sum(axis=1)


def can_place(kind: str, labels: LabelSet) -> bool:
    """Whether enough is known of the images' sizes to take boxes from this kind of frame to the labels' unit."""
    if kind == "pixels":
        return not labels.is_normalised
    return bool((labels.scales if kind in ("normalised", "stretched") else labels.sizes).all())
