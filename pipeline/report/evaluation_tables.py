"""An evaluation's tables, for the terminal, the page and CSV."""

from dataclasses import dataclass

import msgspec
import numpy as np

from pipeline.evaluation.document import Metrics, ProtocolFigures
from pipeline.evaluation.scoring import Evaluation
from pipeline.metrics import explain
from pipeline.metrics.operating import Counts
from pipeline.report.tables import Table
from pipeline.report.verdict import WAYS, describe_share

SIZES = ("small", "medium", "large")
POINT_COLUMNS = ("threshold", "tp", "fp", "fn", "precision", "recall", "f1")


@dataclass(frozen=True)
class WorkedTable:
    """One class's predictions by rank, as AP is worked out from them."""

    class_name: str
    protocol: str
    iou: float
    table: Table
    predictions: int  # in the whole table


def worked_table(evaluation: Evaluation, index: int, most_rows: int | None = None) -> WorkedTable:
    scores = evaluation.scores
    labels = evaluation.scored.labels
    matches = scores[next(name for name in ("voc11", "voc", "area", *scores) if name in scores)].matches
    found = explain.worked_table(labels.boxes, evaluation.scored.predictions, matches, index)
    columns = {key: column[:most_rows].tolist() for key, column in found.items()}
    columns["image"] = [labels.files[image] for image in columns["image"]]
    table = Table(list(columns), list(zip(*columns.values())))
    return WorkedTable(
        labels.names[index], matches.protocol.name, matches.protocol.thresholds[0], table, len(found["rank"])
    )


def score_table(metrics: Metrics, clean: bool = False) -> Table:
    """The protocols side by side: their means, then a row for each class. `clean` leaves out the leaked images."""
    protocols = metrics.clean_protocols if clean else metrics.protocols
    if not protocols:
        return Table([], [])
    columns: list[tuple[str, ProtocolFigures, str]] = []
    for name, figures in protocols.items():
        if len(figures.iou) > 1:
            columns += [(f"{name} AP50", figures, "ap50"), (f"{name} AP50-95", figures, "ap")]
        else:
            columns.append((f"{name} AP{figures.iou[0] * 100:g}", figures, "ap"))
    counts = {name: point.tp + point.fn for name, point in metrics.operating_point.per_class.items()}
    rows = [
        [name, count, *(figures.per_class[name][key] for _, figures, key in columns)] for name, count in counts.items()
    ]
    means = ["mean (mAP)", sum(counts.values()), *(figures.figure(f"m{key}") for _, figures, key in columns)]
    header = ["class", "labels", *(title for title, _, _ in columns)]
    if protocols is metrics.protocols:
        return Table(header, [means, *rows])
    return Table(["class, without leaks", *header[2:]], [[row[0], *row[2:]] for row in (means, *rows)])


def alarm_table(metrics: Metrics) -> Table:
    """Each way of flagging an image, the one in use first."""
    ways = metrics.alarms.ways if metrics.alarms else {}
    rows = [
        [
            WAYS[way],
            rates.threshold,
            *map(describe_share, (rates.fires_caught, rates.false_alarms, rates.false_alarms_at_90_percent_recall)),
        ]
        for way, rates in ways.items()
    ]
    return Table(["flagged by", "threshold", "fires caught", "false alarms", "the same at 90% caught"], rows)


def image_table(evaluation: Evaluation) -> Table:
    """A row for each image, negatives included. An image without a box of a fire class scores 0."""
    images = evaluation.images
    alarms = evaluation.alarms
    columns = {
        "file": images.files,
        "score": np.nan_to_num(alarms.scores, neginf=0).tolist(),
        "outcome": images.outcomes(alarms.flagged).tolist(),
        "source": np.where(images.negative, "negatives", "dataset").tolist(),
        "leaked": np.where(images.leaked, "true", "false").tolist(),
    }
    for way, decisions in list(evaluation.decisions.items())[1:]:
        columns[f"{way}_score"] = np.nan_to_num(decisions.scores, neginf=0).tolist()
        columns[f"{way}_outcome"] = images.outcomes(decisions.flagged).tolist()
    columns["path"] = [str(path.absolute()) if path else "" for path in images.paths]
    return Table(list(columns), list(zip(*columns.values())))


def box_tables(evaluation: Evaluation, confidences: list[float], counts: Counts) -> dict[str, Table]:
    """By the name of their CSV file. `counts` are (classes, confidences)."""
    metrics = evaluation.metrics
    point = evaluation.metrics.operating_point
    coco = metrics.protocols["coco"]
    confusion = point.confusion_matrix
    sized_labels = evaluation.scores["coco"].matches.label_counts[1:].sum(axis=1).tolist()
    rates = [getattr(counts, key).tolist() for key in POINT_COLUMNS[1:]]
    return {
        "per_class": score_table(metrics),
        "operating_point": Table(
            ["class", *POINT_COLUMNS], [[name, *msgspec.structs.astuple(row)] for name, row in point.per_class.items()]
        ),
        "by_size": Table(
            ["size", "labels", "AP50-95", "AR"],
            [
                [size, count, coco.figure(f"map_{size}"), coco.figure(f"mar_{size}")]
                for size, count in zip(SIZES, sized_labels)
            ],
        ),
        "mistakes": Table(
            ["kind", "count", "mAP50 cost"],
            [[kind, row.count, row.map50_cost] for kind, row in (metrics.mistakes or {}).items()],
        ),
        "confusion_matrix": Table(
            ["labelled \\ predicted", *confusion.classes],
            [[name, *row] for name, row in zip(confusion.classes, confusion.rows_are_labels)],
        ),
        "confidence": Table(
            ["class", *POINT_COLUMNS],
            [
                (name, *row)
                for at, name in enumerate(point.per_class)
                for row in zip(confidences, *(rate[at] for rate in rates))
            ],
        ),
    }
