"""The plots besides precision and recall. Margins are fixed, since automatic layout costs as much as drawing."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.boxes import Array
from pipeline.evaluation.scoring import Evaluation
from pipeline.metrics.operating import Counts, count_at_least
from pipeline.report.charts import COLOURS, GREY, WIDTH, Chart, Plot, Series, styled
from pipeline.report.lettering import Lettering
from pipeline.report.tables import Table
from pipeline.report.verdict import WAYS

MOST_CONFUSED = 15
BOX_RULES = "coco matching, IoU 0.5"


def alarm_curves(evaluation: Evaluation) -> Plot | None:
    """Fires caught against false alarms at every threshold; None unless there are images of both kinds."""
    fires, fire_free = evaluation.images.clean_fires, evaluation.images.clean_fire_free
    if not fires.any() or not fire_free.any():
        return None
    decisions = evaluation.decisions
    series = []
    furthest = 0.0
    # The boxes come last, and their curve is the detector's.
    for way, colour in zip(list(decisions)[:-1] or list(decisions), COLOURS):
        scores = decisions[way].scores
        flagged = decisions[way].flagged
        thresholds = np.append(np.inf, np.unique(scores[scores > 0])[::-1])
        x, y = (count_at_least(scores[rows], thresholds) / rows.sum() for rows in (fire_free, fires))
        point = flagged[fire_free].mean(keepdims=True), flagged[fires].mean(keepdims=True)
        series.append(Series(WAYS["detector" if way == "boxes" else way], x, y, colour))
        series.append(Series(f"in use: {point[1][0]:.1%} at {point[0][0]:.1%}", *point, colour, "dots"))
        furthest = max(furthest, point[0][0])
    end = next(end for end in (0.25, 0.5, 1.0) if end >= min(2.5 * furthest, 1))
    subtitle = f"{fires.sum()} images with fire, {fire_free.sum()} fire-free"
    chart = Chart("Alarms at every threshold", subtitle, series, "False alarms", "Fires caught", end)
    return chart.plot("alarms")


def against_confidence(confidences: Array, counts: Counts, thresholds: Array) -> Plot:
    rates = {"precision": counts.precision, "recall": counts.recall, "F1": counts.f1}
    series = [Series(name, confidences, values, colour) for (name, values), colour in zip(rates.items(), COLOURS)]
    if len(thresholds) <= len(COLOURS):
        x = np.repeat(thresholds.clip(0, 1), 3)
        series.append(Series("in use", x, np.tile([0, 1, np.nan], len(thresholds)), GREY, "dotted"))
    chart = Chart("All boxes, by confidence", BOX_RULES, series, "Confidence threshold", "Value", legend_columns=4)
    return chart.plot("confidence")


def _titled_axes(title: str, subtitle: str, box: tuple[float, float, float, float]) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, 3.8))
    figure.text(0.5, 0.945, title, ha="center", size=10)
    figure.text(0.5, 0.9, subtitle, ha="center", size=8, color=GREY)
    return figure, figure.add_axes(box)


@styled
def confusion(matrix: Array, lettering: Lettering) -> Plot:
    """With many classes, those with the most mistakes."""
    mistakes = (matrix.sum(axis=0) + matrix.sum(axis=1) - 2 * matrix.diagonal())[:-1]
    shown = [*sorted(np.argsort(-mistakes, kind="stable")[:MOST_CONFUSED]), len(matrix) - 1]
    counts = matrix[np.ix_(shown, shown)]
    few = len(shown) <= 7
    title = "Confusion at the thresholds" if len(shown) == len(matrix) else f"The {MOST_CONFUSED} most confused classes"
    figure, axes = _titled_axes(title, f"{BOX_RULES}; rows are labels", (0.27, 0.25, 0.7, 0.62))
    shares = counts / np.maximum(matrix[shown].sum(axis=1, keepdims=True), 1)
    shares[-1] = counts[-1] / np.maximum(matrix[:, shown].sum(axis=0), 1)  # of a class's predictions
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.15, edgecolors="white", linewidth=0.5)
    axes.set(xticks=[], yticks=[], ylim=(len(shown), 0))
    names = [[*lettering.ticks, "background"][index] for index in shown]
    for place, name in enumerate(names):
        style: dict[str, Any] = {"ha": "right", "va": "center", "size": 8 if few else 6.5}
        axes.text(-0.02 * len(shown), place + 0.5, name, **style)
        axes.text(place + 0.5, 1.03 * len(shown), name, rotation=45 if few else 90, rotation_mode="anchor", **style)
    for row, column in np.ndindex(counts.shape):
        with_background = (len(shown) - 1 in (row, column)) and row != column
        inside = max(row, column) < len(shown) - 1 and (few or row == column or shares[row, column] >= 0.02)
        if with_background or inside:
            colour = "white" if shares[row, column] > 0.6 else "black"
            text = str(counts[row, column])
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=9 if few else 4)
    return Plot("confusion_matrix", f"{title} ({BOX_RULES})", figure, lettering=lettering)


@styled
def costs(by_kind: Mapping[str, float]) -> Plot:
    title = "mAP50 gained by fixing only this"
    figure, axes = _titled_axes(title, f"{BOX_RULES}; over labelled classes", (0.4, 0.04, 0.57, 0.82))
    ranked = sorted(by_kind.items(), key=lambda item: item[1])
    axes.bar_label(axes.barh(*zip(*ranked), color=COLOURS[0]), fmt="%.3f", padding=3)
    axes.set(xlim=(0, max(ranked[-1][1], 0.01) * 1.22), xticks=[])
    axes.spines["bottom"].set_visible(False)
    return Plot("mistakes", title, figure, Table(["kind", "mAP50 cost"], ranked[::-1]))


@styled
def training_curves(history: Sequence[Mapping[str, float]]) -> Plot:
    figure = Figure((2 * WIDTH, 3.5))
    losses = figure.add_axes((0.06, 0.22, 0.42, 0.69), title="Loss (dashed: val)", xlabel="Epoch")
    scores = figure.add_axes((0.56, 0.22, 0.42, 0.69), title="Val, by Ultralytics", xlabel="Epoch")

    def line(axes: Axes, key: str, **style: Any) -> None:
        rows = [row for row in history if row.get(key) is not None]
        marker = "." if len(rows) < 30 else ""
        axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], marker=marker, **style)

    parts = [key[6:-5] for key in history[-1] if key.startswith("train_") and key.endswith("_loss")]
    for colour, part in zip(COLOURS, parts):
        line(losses, f"train_{part}_loss", color=colour, label=part)
        line(losses, f"val_{part}_loss", color=colour, linestyle="--")
    line(scores, "map50", color=COLOURS[0], label="mAP50")
    line(scores, "map", color=COLOURS[1], label="mAP50-95")
    for axes in (losses, scores):
        axes.set_ylim(bottom=0)
        axes.locator_params(axis="x", integer=True)
        axes.grid()
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=len(COLOURS))
    keys = list(history[-1])
    points = Table(keys, [[row.get(key) for key in keys] for row in history])
    return Plot("training_curves", "Losses and validation mAP by epoch", figure, points)
