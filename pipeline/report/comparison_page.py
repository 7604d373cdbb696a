"""The report.html of `compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.classes import name_key
from pipeline.evaluation.scored import Scored
from pipeline.metrics import Score
from pipeline.metrics.matching import FALSE_POSITIVE, TRUE_POSITIVE
from pipeline.report import plots, verdict
from pipeline.report.pages import embedded_plot, thumbnail, write_page
from pipeline.report.tables import write_csv

CHANGED = 6


def write_comparison_page(
    comparison: dict[str, Any],
    runs: Sequence[Scored],
    scores: Sequence[Score],
    documents: Sequence[dict[str, Any]],
    out: Path,
) -> None:
    labels = runs[0].labels
    shown, mistakes = zip(*map(_at_own_thresholds, runs, scores, documents))
    change = mistakes[1] - mistakes[0]
    changed = {
        title: [
            {
                "left": thumbnail(labels, image, shown[0]),
                "right": thumbnail(labels, image, shown[1]),
                "caption": f"{labels.files[image]}: {mistakes[0][image]} mistakes in a, {mistakes[1][image]} in b",
            }
            for image in np.argsort(sign * change, kind="stable")[:CHANGED]
            if sign * change[image] < 0
        ]
        for title, sign in (("Better in b", 1), ("Worse in b", -1))
    }
    header = ["class", "a AP50", "b AP50", "difference", "a AP50-95", "b AP50-95", "difference"]
    rows = [
        [name, *(value for key in ("ap50", "ap") for value in (a[key], b[key], b[key] - a[key]))]
        for name, a, b in zip(labels.names, *(score.per_class.values() for score in scores))
    ]
    write_csv(out / "tables" / "per_class.csv", header, rows)
    curves = [embedded_plot(plot, out) for plot in plots.overlaid(scores)]
    values = {"comparison": comparison, "documents": documents, "per_class": (header, rows), "changed": changed}
    write_page("comparison.html", out / "report.html", **values, curves=curves, verdict=verdict)


def _at_own_thresholds(run: Scored, score: Score, document: dict[str, Any]) -> tuple[Boxes, Array]:
    """The run's boxes above its thresholds, and each image's false positives plus misses."""
    stored = {name_key(name): row["threshold"] for name, row in document["operating_point"]["per_class"].items()}
    thresholds = np.array([stored.get(name_key(name), 1.0) for name in run.labels.names])
    ranked, verdicts = run.predictions[score.matches.order], score.matches.verdicts()
    kept = ranked.scores >= thresholds[ranked.classes]

    def per_image(images: Array) -> Array:
        return np.bincount(images, minlength=len(run.labels))

    hits, false = (per_image(ranked.images[kept & (verdicts == kind)]) for kind in (TRUE_POSITIVE, FALSE_POSITIVE))
    return ranked[kept], false + per_image(run.labels.boxes.images[score.matches.counted[0]]) - hits
