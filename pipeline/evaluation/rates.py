"""Rates by image: which have fire, which are flagged, and the operating point that follows."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.evaluation.document import ClassPoint, Confusion, OperatingPoint, Rates, Share
from pipeline.evaluation.scored import Scored
from pipeline.metrics import operating
from pipeline.metrics.matching import Matches
from pipeline.metrics.sorting import order_by_score, starts_run


@dataclass(frozen=True)
class Images:
    """The dataset's scored images, and after them the negatives. Each column has a row for each."""

    files: list[str]
    paths: list[Path | None]
    negative: Array
    burning: Array  # it has a label of a fire class
    leaked: Array
    groups: Array  # equal for related images

    @classmethod
    def of(cls, scored: Scored, alarming: Array) -> "Images":
        labels = scored.labels
        negatives = scored.negatives
        count = len(labels) + len(negatives)
        leaked = np.zeros(count, bool)
        if scored.leaked is not None:
            leaked[: len(labels)] = scored.leaked
        negative_groups = np.array(negatives.groups, np.int64) + scored.groups.max(initial=0) + 1
        return cls(
            files=[*labels.files, *negatives.files],
            paths=[*labels.paths, *negatives.paths],
            negative=np.arange(count) >= len(labels),
            burning=operating.images_with(labels.boxes, count, alarming),
            leaked=leaked,
            groups=np.append(scored.groups, negative_groups),
        )

    def __len__(self) -> int:
        return len(self.files)

    @property
    def clean_fires(self) -> Array:
        return self.burning & ~self.leaked

    @property
    def clean_fire_free(self) -> Array:
        return ~self.burning & ~self.leaked

    def outcomes(self, flagged: Array) -> Array:
        """`tp`, `fp`, `fn` or `tn` for each."""
        return np.array(["tn", "fp", "fn", "tp"])[2 * self.burning + flagged]


@dataclass(frozen=True)
class Decisions:
    """One way's verdict on each row of `Images`."""

    scores: Array  # -inf where the image has no box of a fire class
    flagged: Array
    threshold: float | None = None  # the score from which an image is flagged, where one score settles it
    boxes: Array | None = None  # the row of `all_predictions` behind each score, or -1; None if it is the best box


def all_predictions(scored: Scored) -> Boxes:
    """With `images` counting the rows of `Images`."""
    if not scored.negatives:
        return scored.predictions
    more = scored.negatives.predictions
    return Boxes.concatenate([scored.predictions, replace(more, images=more.images + len(scored.labels))])


def by_boxes(predictions: Boxes, image_count: int, thresholds: Array, alarming: Array) -> Decisions:
    """An image is flagged if a box of a fire class reaches its class's threshold."""
    flagged = np.zeros(image_count, bool)
    bars = np.where(alarming, thresholds, np.inf)
    flagged[predictions.images[predictions.scores >= bars[predictions.classes]]] = True
    return Decisions(operating.top_scores(predictions, image_count, alarming), flagged)


def alarming_rows(decisions: Decisions, predictions: Boxes, thresholds: Array, alarming: Array) -> Array:
    """For each image, the row of the prediction that got it flagged, or -1."""
    if decisions.boxes is not None:
        return decisions.boxes
    kept = np.flatnonzero(predictions.scores >= np.where(alarming, thresholds, np.inf)[predictions.classes])
    kept = kept[order_by_score(predictions.images[kept], predictions.scores[kept])]
    best = kept[starts_run(predictions.images[kept])]
    rows = np.full(len(decisions.flagged), -1)
    rows[predictions.images[best]] = best
    return rows


def rates(images: Images, decisions: Decisions) -> Rates:
    fires, fire_free = images.clean_fires, images.clean_fire_free
    return Rates(
        decisions.threshold,
        Share.of(decisions.flagged[fires]),
        Share.of(decisions.flagged[fire_free]),
        _flagged_at_recall(decisions.scores[fire_free], decisions.scores[fires], 0.9),
    )


def _flagged_at_recall(fire_free_scores: Array, fire_scores: Array, recall: float) -> Share | None:
    if not len(fire_scores):
        return None
    return Share.of(fire_free_scores >= operating.threshold_for_recall(fire_scores, recall))


def operating_point(
    scored: Scored, matches: Matches, thresholds: Array, alarming: Array, images: Images, decisions: Decisions
) -> OperatingPoint:
    """`thresholds` and `alarming` are by class, and `matches` by COCO's rules."""
    names = scored.labels.names
    flagged = decisions.flagged
    burning = images.burning
    counts = operating.box_counts(matches, scored.predictions.scores, thresholds[:, None])
    columns = [counts.tp, counts.fp, counts.fn, counts.precision, counts.recall, counts.f1]
    rows = zip(thresholds.tolist(), *(column[:, 0].tolist() for column in columns))
    per_class = {
        name: ClassPoint(threshold, tp, fp, fn, *(None if math.isnan(rate) else rate for rate in shares))
        for name, (threshold, tp, fp, fn, *shares) in zip(names, rows)
    }
    by_source = {"dataset": Share.of(flagged[~burning & ~images.negative])}
    if scored.negatives:
        by_source["negatives"] = Share.of(flagged[images.negative])
    kept = operating.above(scored.predictions, thresholds)
    confusion = operating.confusion_matrix(scored.labels.boxes, kept, len(names))
    return OperatingPoint(
        fire_classes=[name for name, alarms in zip(names, alarming) if alarms],
        per_class=per_class,
        images=operating.image_counts(burning[~images.negative], flagged[~images.negative]),
        fires_caught=Share.of(flagged[burning]),
        false_alarms=Share.of(flagged[~burning]),
        false_alarms_by_source=by_source,
        confusion_matrix=Confusion([*names, "background"], confusion.tolist()),
        negatives_flagged_at_80_percent_recall=_flagged_at_recall(
            decisions.scores[images.negative], decisions.scores[burning], 0.8
        ),
    )
