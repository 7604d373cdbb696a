"""An evaluation's report.html, with its plots and CSV files."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.evaluation.scored import Scored
from pipeline.metrics import Score, operating
from pipeline.metrics.errors import KINDS, Mistakes
from pipeline.report import plots, tables, verdict
from pipeline.report.pages import embedded_plot, thumbnail, write_page

CONFIDENCES = np.arange(101) / 100
GALLERY = 8
SIZES = ("small", "medium", "large")


class EvaluationPage:
    """Draws when built, and writes the page later, so that the intervals can be computed meanwhile."""

    def __init__(
        self,
        document: dict[str, Any],
        scored: Scored,
        coco: Score,
        mistakes: Mistakes,
        negatives: tuple[Boxes, int] | None,
        record: dict[str, Any],
        out: Path,
    ) -> None:
        self.document, self.scored, self.coco, self.record, self.out = document, scored, coco, record, out
        names, point = scored.labels.names, document["operating_point"]
        self.thresholds = np.array([row["threshold"] for row in point["per_class"].values()])
        self.counts = operating.box_counts(
            coco.matches, scored.predictions.scores, np.tile(CONFIDENCES, (len(names), 1))
        )
        totals = operating.Counts(*(getattr(self.counts, key).sum(axis=0) for key in ("tp", "fp", "fn")))
        self.slider = {key: getattr(totals, key).tolist() for key in ("tp", "fp", "fn")} | self._image_counts(negatives)

        curves, costs = [], []
        if coco.matches.label_counts[0].any():
            curves = [plots.all_classes(coco), *plots.class_curves(coco), plots.by_iou(coco)]
            curves.append(
                plots.against_confidence(CONFIDENCES, totals, self.thresholds.tolist() if len(names) <= 6 else [])
            )
            curves.append(
                plots.confusion(np.array(point["confusion_matrix"]["rows_are_labels"]), [*names, "background"])
            )
            costs = [plots.costs(mistakes.costs)]
        training = [plots.training_curves(record["history"])] if "history" in record else []
        groups = {"curves": curves, "costs": costs, "training": training}
        self.plots = {key: [embedded_plot(plot, out) for plot in group] for key, group in groups.items()}
        self.gallery = {"false": self._false_alarms(mistakes), "missed": self._misses()}

    def _image_counts(self, negatives: tuple[Boxes, int] | None) -> dict[str, Any]:
        labels = self.scored.labels
        alarming = np.isin(labels.names, self.document["operating_point"]["fire_classes"])
        burning = operating.images_with(labels.boxes, len(labels), alarming)
        top = operating.top_scores(self.scored.predictions, len(labels), alarming)
        fire_free = np.append(top[~burning], operating.top_scores(*negatives, alarming) if negatives else [])
        return {
            "caught": operating.count_at_least(top[burning], CONFIDENCES).tolist(),
            "flagged": operating.count_at_least(fire_free, CONFIDENCES).tolist(),
            "burning": int(burning.sum()),
            "fire_free": len(fire_free),
        }

    def _pictures(self, images: Array, captions: Any) -> list[dict[str, Any]]:
        """The first few distinct images; `captions` describes the nth."""
        labels, kept = self.scored.labels, operating.above(self.scored.predictions, self.thresholds)
        firsts = np.sort(np.unique(images, return_index=True)[1])[:GALLERY]
        return [
            {"src": thumbnail(labels, images[at], kept), "caption": f"{captions(at)}: {labels.files[images[at]]}"}
            for at in firsts
        ]

    def _false_alarms(self, mistakes: Mistakes) -> list[dict[str, Any]]:
        ranked = self.scored.predictions[self.coco.matches.order]
        rows = np.flatnonzero((mistakes.kinds >= 0) & (ranked.scores >= self.thresholds[ranked.classes]))
        rows = rows[np.argsort(-ranked.scores[rows], kind="stable")]
        names, worst = self.scored.labels.names, ranked[rows]
        return self._pictures(
            worst.images,
            lambda at: f"{names[worst.classes[at]]} {worst.scores[at]:.2f}, {KINDS[mistakes.kinds[rows[at]]]}",
        )

    def _misses(self) -> list[dict[str, Any]]:
        """The largest labels that nothing above the threshold found."""
        labels, matches = self.scored.labels, self.coco.matches
        ranked = self.scored.predictions[matches.order]
        found = matches.found_labels()[ranked.scores >= self.thresholds[ranked.classes]]
        missed = labels.boxes[np.setdiff1d(np.flatnonzero(matches.counted[0]), found)]
        shares = missed.box_area / np.maximum(labels.sizes[missed.images].prod(axis=1), 1)
        missed = missed[np.argsort(-shares, kind="stable")]
        return self._pictures(missed.images, lambda at: f"missed {labels.names[missed.classes[at]]}")

    def write(self, crosscheck: dict[str, Any] | None) -> None:
        document, names, point = self.document, self.scored.labels.names, self.document["operating_point"]
        coco, keys = document["protocols"]["coco"], ("threshold", "tp", "fp", "fn", "precision", "recall", "f1")
        rates = [getattr(self.counts, key).tolist() for key in keys[1:]]
        found: dict[str, tuple[list[str], Any]] = {
            "per_class": tables.score_table(document),
            "operating_point": (
                ["class", *keys],
                [[name, *map(row.get, keys)] for name, row in point["per_class"].items()],
            ),
            "by_size": (
                ["size", "labels", "AP50-95", "AR"],
                [
                    [size, int(counts.sum()), coco[f"map_{size}"], coco[f"mar_{size}"]]
                    for size, counts in zip(SIZES, self.coco.matches.label_counts[1:])
                ],
            ),
            "mistakes": (
                ["kind", "count", "mAP50 cost"],
                [[kind, *row.values()] for kind, row in document["mistakes"].items()],
            ),
            "confusion_matrix": (
                ["labelled \\ predicted", *names, "background"],
                [
                    [name, *row]
                    for name, row in zip([*names, "background"], point["confusion_matrix"]["rows_are_labels"])
                ],
            ),
            "confidence": (
                ["class", *keys],
                [
                    (name, *row)
                    for at, name in enumerate(names)
                    for row in zip(CONFIDENCES.tolist(), *(rate[at] for rate in rates))
                ],
            ),
        }
        for name, (header, rows) in found.items():
            tables.write_csv(self.out / "tables" / f"{name}.csv", header, rows)
        write_page(
            "evaluation.html",
            self.out / "report.html",
            document=document,
            verdict=verdict,
            crosscheck=crosscheck,
            tables=found,
            plots=self.plots,
            gallery=self.gallery,
            slider=self.slider | {"start": round(float(np.median(self.thresholds)) * 100) if names else 25},
            record=self.record,
        )
