"""`compare`: the paired difference of two runs that were scored on the same images."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.keys import (
    CommonKeys,
)
from pipeline.data.classes import reclass
from pipeline.errors import InputError, examples
from pipeline.evaluation import summary
from pipeline.evaluation.scored import Scored
from pipeline.files import read_json, write_json
from pipeline.metrics import evaluate
from pipeline.metrics.intervals import interval
from pipeline.report.tables import print_table
from pipeline.runs import Result, Run


@dataclass(frozen=True, kw_only=True)
class Config(CommonKeys):
    a: Path
    b: Path


def main(config: Config, run: Run) -> Result:
    from pipeline.report.comparison_page import write_comparison_page

    folders = [path.parent if path.is_file() else path for path in (config.a, config.b)]
    a, b = _aligned(*map(Scored.load, folders))
    if not len(a.labels.boxes):
        raise InputError("The runs have no labels, so they have no mAP to compare.")
    documents = [read_json(folder / "metrics.json") for folder in folders]
    if len({document["data_digest"] for document in documents if "data_digest" in document}) > 1:
        raise InputError("The runs were scored on different images with the same names. Evaluate both on one dataset.")
    scores = [evaluate(one.labels.boxes, one.predictions, one.labels.names, ["coco"])["coco"] for one in (a, b)]
    samples = [summary.resampled(one, score) for one, score in zip((a, b), scores)]
    differences: dict[str, Any] = {}
    for key in ("map50", "map"):
        first, second = (score.figures[key] for score in scores)
        low, high = interval(samples[1][key] - samples[0][key], second - first)
        finding = "b is better" if low > 0 else "a is better" if high < 0 else "no clear difference"
        differences[key] = {
            "a": first,
            "b": second,
            "difference": second - first,
            "interval": None if np.isnan(low) else [low, high],
            "finding": finding,
        }
    comparison = {
        "a": str(folders[0]),
        "b": str(folders[1]),
        "images": len(a.labels),
        "groups": len(np.unique(a.groups)),
    }
    comparison |= differences
    write_comparison_page(comparison, (a, b), scores, documents, run.out)
    write_json(run.out / "compare.json", comparison)
    rows = [
        [
            title,
            row["a"],
            row["b"],
            f"{row['difference']:+z.4f}",
            "{:+z.4f} to {:+z.4f}".format(*row["interval"]) if row["interval"] else "too few images",
            row["finding"],
        ]
        for title, row in zip(("mAP50", "mAP50-95"), differences.values())
    ]
    print_table(["COCO", "a", "b", "b - a", "95% interval", ""], rows)
    return Result(out=run.out)


def _aligned(a: Scored, b: Scored) -> tuple[Scored, Scored]:
    """Both over a's images and one list of classes, or a refusal."""
    if only := sorted(set(a.labels.files) ^ set(b.labels.files)):
        raise InputError(
            f"The runs were scored on different images: only one has {examples(only)}. Evaluate both on one split."
        )
    place = {name: index for index, name in enumerate(b.labels.files)}
    order, names = np.array([place[name] for name in a.labels.files]), list(a.labels.names)
    truth = reclass(b.labels.boxes.of_images(order), b.labels.names, names)
    predictions = reclass(b.predictions.of_images(order), b.labels.names, names)
    tables = [np.column_stack([boxes.images, boxes.classes, boxes.xyxy]) for boxes in (a.labels.boxes, truth)]
    first, second = (table[np.lexsort(table.round(2).T)] for table in tables)
    if first.shape != second.shape or not np.allclose(first, second, rtol=0, atol=0.05):
        raise InputError("The runs were scored on different images or labels, though the file names agree.")
    paths = [own or b.labels.paths[at] for own, at in zip(a.labels.paths, order)]
    labels = replace(a.labels, names=names, paths=paths)
    groups = min(a.groups, b.groups[order], key=lambda groups: len(np.unique(groups)))
    return Scored(labels, a.predictions, groups), Scored(labels, predictions, groups)
