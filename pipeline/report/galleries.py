"""An evaluation's mistakes as pictures, each with the box in question marked."""

from collections.abc import Sequence

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.evaluation.doubts import Doubt
from pipeline.evaluation.rates import alarming_rows, all_predictions
from pipeline.evaluation.scoring import Evaluation
from pipeline.metrics.errors import KINDS, Mistakes
from pipeline.metrics.operating import above
from pipeline.report.pictures import Gallery, Picture, marks, with_pixels

MOST_IMAGES = 150
MOST_BOXES = 10
MOST_OTHERS = 6  # predictions on a picture, beside the one in question


class Galleries:
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.labels = evaluation.scored.labels
        self.predictions = all_predictions(evaluation.scored)
        self.kept = above(self.predictions, evaluation.thresholds)

    def false_alarms(self) -> Gallery:
        alarms = self.evaluation.alarms
        images = self.evaluation.images
        rows = np.flatnonzero(alarms.flagged & ~images.burning)
        causes = alarming_rows(alarms, self.predictions, self.evaluation.thresholds, self.evaluation.settings.alarming)
        pictures = []
        for image in rows[np.argsort(-alarms.scores[rows], kind="stable")][:MOST_IMAGES].tolist():
            source = "a negative" if images.negative[image] else "labelled fire-free"
            caption = f"Score {alarms.scores[image]:.2f}, {source}"
            pictures.append(self._picture(image, caption, predicted=_row(self.predictions, causes[image])))
        return Gallery(with_pixels(pictures), len(rows), self.evaluation.images.leaked[rows].sum())

    def missed_fires(self) -> Gallery:
        alarms = self.evaluation.alarms
        boxes = self.labels.boxes
        rows = np.flatnonzero(~alarms.flagged & self.evaluation.images.burning)
        fires = boxes[self.evaluation.settings.alarming[boxes.classes]]
        pictures = [
            self._picture(image, f"Score {max(alarms.scores[image], 0):.2f}", labelled=fires[fires.images == image])
            for image in rows[np.argsort(alarms.scores[rows], kind="stable")][:MOST_IMAGES].tolist()
        ]
        return Gallery(with_pixels(pictures), len(rows), self.evaluation.images.leaked[rows].sum())

    def doubts(self, doubts: Sequence[Doubt]) -> Gallery:
        pictures = [
            self._picture(
                doubt.image,
                str(doubt),
                _row(self.predictions, doubt.prediction),
                _row(self.labels.boxes, doubt.label),
            )
            for doubt in doubts
        ]
        return Gallery(with_pixels(pictures), len(doubts))

    def false_boxes(self, mistakes: Mistakes) -> Gallery:
        """The most confident."""
        ranked = self.predictions[self.evaluation.scores["coco"].matches.order]
        ranks = np.flatnonzero((mistakes.kinds >= 0) & (ranked.scores >= self.evaluation.thresholds[ranked.classes]))
        ranks = ranks[np.argsort(-ranked.scores[ranks], kind="stable")]
        pictures = []
        for rank in ranks[_first_of_images(ranked.images[ranks])].tolist():
            caption = (
                f"{self.labels.names[ranked.classes[rank]]} {ranked.scores[rank]:.2f}: {KINDS[mistakes.kinds[rank]]}"
            )
            pictures.append(self._picture(ranked.images[rank], caption, predicted=_row(ranked, rank)))
        return Gallery(with_pixels(pictures), len(ranks))

    def missed_boxes(self) -> Gallery:
        """The largest labels that nothing above the threshold found."""
        labels = self.labels
        matches = self.evaluation.scores["coco"].matches
        ranked = self.predictions[matches.order]
        found = matches.found_labels()[ranked.scores >= self.evaluation.thresholds[ranked.classes]]
        missed = labels.boxes[np.setdiff1d(np.flatnonzero(matches.counted[0]), found)]
        shares = missed.box_area / np.maximum(labels.sizes[missed.images].prod(axis=1), 1)
        missed = missed[np.argsort(-shares, kind="stable")]
        pictures = [
            self._picture(missed.images[row], f"Missed {labels.names[missed.classes[row]]}", labelled=_row(missed, row))
            for row in _first_of_images(missed.images).tolist()
        ]
        return Gallery(with_pixels(pictures), len(missed))

    def _picture(
        self, image: int, caption: str, predicted: Boxes | None = None, labelled: Boxes | None = None
    ) -> Picture:
        """The image with its labels and kept predictions. `predicted` and `labelled` are the boxes in question."""
        images = self.evaluation.images
        names = self.labels.names
        boxes = self.labels.boxes
        if images.leaked[image]:
            caption += " (leaks from training)"
        if images.paths[image] is None:
            return Picture(images.files[image], None, caption)
        drawn = [
            *marks(self.kept[self.kept.images == image].best_first()[:MOST_OTHERS], names, "prediction", scored=True),
            *marks(boxes[boxes.images == image], names, "label"),
            *marks(predicted or Boxes(), names, "question", scored=True),
            *marks(labelled or Boxes(), names, "question"),
        ]
        return Picture(images.files[image], images.paths[image], caption, drawn)


def _row(boxes: Boxes, row: int | None) -> Boxes:
    return Boxes() if row is None else boxes[row : row + 1]


def _first_of_images(images: Array) -> Array:
    """The places of the first few distinct images."""
    return np.sort(np.unique(images, return_index=True)[1])[:MOST_BOXES]
