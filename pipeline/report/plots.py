"""The plots. Margins are fixed, because matplotlib's automatic layout costs as much as drawing."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.boxes import Array
from pipeline.metrics import Score
from pipeline.metrics.curves import envelope
from pipeline.metrics.matching import IGNORED, TRUE_POSITIVE
from pipeline.metrics.operating import Counts
from pipeline.metrics.protocols import ELEVEN_POINTS, HUNDRED_AND_ONE_POINTS
from pipeline.report.tables import cell

COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MOST_CLASSES, MOST_CONFUSED, MOST_POINTS = 6, 15, 600
STYLE: Any = {
    "text.parse_math": False,  # a class name with dollar signs is text
    "svg.fonttype": "none",
    "svg.hashsalt": "firesight",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "axes.titley": 1.0,
    "legend.fontsize": 9,
    "legend.framealpha": 0.8,
    "legend.edgecolor": "none",
    "grid.color": "#e6e6e6",
}
styled = matplotlib.rc_context(STYLE)


@dataclass(frozen=True)
class Plot:
    name: str
    description: str
    figure: Figure

    @styled
    def save(self, out: Path) -> bytes:
        """Writes PNG and SVG under plots/, and returns the SVG."""
        (out / "plots").mkdir(exist_ok=True)
        svg = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the SVG leaves other scripts to the browser's fonts
            self.figure.savefig(out / "plots" / f"{self.name}.png", dpi=130, pil_kwargs={"compress_level": 1})
            self.figure.savefig(svg, format="svg", metadata={"Date": None})
        (out / "plots" / f"{self.name}.svg").write_bytes(svg.getvalue())
        return svg.getvalue()


def _short(name: str, length: int = 22) -> str:
    return cell(name if len(name) <= length else name[: length - 1] + "…")


def _axes(
    title: str, x: str, y: str, box: tuple[float, float, float, float] = (0.13, 0.13, 0.83, 0.78)
) -> tuple[Figure, Axes]:
    figure = Figure((5, 3.9))
    axes = figure.add_axes(box, title=title, xlabel=x, ylabel=y, axisbelow=True)
    return figure, axes


def _unit_axes(title: str, x: str = "Recall", y: str = "Precision") -> tuple[Figure, Axes]:
    figure, axes = _axes(title, x, y)
    ticks = np.linspace(0, 1, 6)
    axes.set(xlim=(-0.015, 1.015), ylim=(-0.015, 1.03), xticks=ticks, yticks=ticks)
    axes.grid()
    return figure, axes


def _legend(axes: Axes, **options: Any) -> None:
    """By handle, since matplotlib would skip a label that starts with an underscore."""
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    axes.legend(lines, [f" {line.get_label()}" for line in lines], **options)


def main_classes(score: Score) -> list[int]:
    """The classes with the most labels, in their own order."""
    counts = score.matches.label_counts[0]
    return sorted(index for index in np.argsort(-counts, kind="stable")[:MOST_CLASSES].tolist() if counts[index])


def _interpolated(score: Score, rule: Any = HUNDRED_AND_ONE_POINTS) -> Array:
    """(thresholds, classes, recalls)."""
    return rule.precisions(score.matches.curves()).reshape(*score.ap.shape, -1)


@styled
def class_curves(score: Score) -> list[Plot]:
    plots, verdicts, eleven = [], score.matches.verdicts(), _interpolated(score, ELEVEN_POINTS)[0]
    for number, index in enumerate(main_classes(score)):
        own, labels = verdicts[score.matches.of_class(index)], score.matches.label_counts[0, index]
        hit = own[own != IGNORED] == TRUE_POSITIVE
        found = np.cumsum(hit)
        recall, precision = found / labels, found / np.arange(1, len(hit) + 1)
        corners = np.flatnonzero(hit | np.append(hit[1:], True)[: len(hit)])
        corners = corners[
            np.unique(np.linspace(0, len(corners) - 1, min(len(corners), MOST_POINTS)).round().astype(int))
        ]
        best = envelope(precision)[corners]
        name, colour = _short(score.names[index]), COLOURS[number]
        figure, axes = _unit_axes(f"{name}: AP50 {score.ap[0, index]:.3f}, {labels} labels")
        axes.plot(recall[corners], precision[corners], color="#888888", linewidth=0.9, label="raw")
        steps = np.append(0, recall[corners]), np.append(best[0] if len(best) else 0, best)
        axes.step(*steps, where="pre", color=colour, linewidth=2, label="interpolated")
        axes.plot(ELEVEN_POINTS.recalls, eleven[index], "o", color="black", markersize=4, label="11 VOC points")
        _legend(axes, loc="lower left" if score.ap[0, index] > 0.5 else "upper right")
        plots.append(Plot(f"pr_class_{index}", f"Precision against recall for {name}, at IoU 0.5", figure))
    return plots


@styled
def all_classes(score: Score) -> Plot:
    figure, axes = _unit_axes("All classes at IoU 0.5")
    curves, labelled, named = _interpolated(score)[0], score.matches.label_counts[0] > 0, main_classes(score)
    recalls = HUNDRED_AND_ONE_POINTS.recalls
    if labelled.sum() > len(named):
        axes.plot(recalls, curves[labelled].T, color="#cccccc", linewidth=0.5)
    for colour, index in zip(COLOURS, named):
        axes.plot(
            recalls, curves[index], color=colour, label=f"{_short(score.names[index], 16)} {score.ap[0, index]:.3f}"
        )
    axes.plot(
        recalls,
        curves[labelled].mean(axis=0),
        color="black",
        linewidth=2.5,
        label=f"mean {score.ap[0, labelled].mean():.3f}",
    )
    _legend(axes, loc="lower left" if score.figures["map50"] > 0.5 else "upper right")
    return Plot("pr_curve", "Interpolated precision against recall for all classes, at IoU 0.5", figure)


@styled
def by_iou(score: Score) -> Plot:
    figure, axes = _unit_axes("Mean of classes, by IoU threshold")
    axes.set_position((0.13, 0.13, 0.6, 0.78))
    labelled, shades = (
        score.matches.label_counts[0] > 0,
        matplotlib.colormaps["viridis"](np.linspace(0, 0.92, len(score.ap))),
    )
    for threshold, curves, ap, shade in zip(score.matches.protocol.thresholds, _interpolated(score), score.ap, shades):
        label = f"{threshold:.2f}: {ap[labelled].mean():.3f}"
        axes.plot(HUNDRED_AND_ONE_POINTS.recalls, curves[labelled].mean(axis=0), color=shade, label=label)
    _legend(axes, loc="center left", bbox_to_anchor=(1, 0.5), title="IoU: mAP", handlelength=1)
    return Plot("pr_by_iou", "Interpolated precision against recall at each IoU threshold", figure)


@styled
def against_confidence(confidences: Array, counts: Counts, thresholds: Sequence[float]) -> Plot:
    figure, axes = _unit_axes("All boxes, at IoU 0.5", "Confidence threshold", "")
    for colour, name in zip(COLOURS, ("precision", "recall", "f1")):
        axes.plot(confidences, getattr(counts, name), color=colour, label=name.replace("f1", "F1"))
    for number, threshold in enumerate(thresholds):
        axes.axvline(threshold, color="#555555", linestyle=":", label=None if number else "chosen")
    _legend(axes, loc="center right")
    return Plot("confidence", "Precision, recall and F1 against the confidence threshold", figure)


@styled
def confusion(matrix: Array, names: Sequence[str]) -> Plot:
    """With many classes, those with the most mistakes."""
    mistakes = (matrix.sum(axis=0) + matrix.sum(axis=1) - 2 * matrix.diagonal())[:-1]
    shown = [*sorted(np.argsort(-mistakes, kind="stable")[:MOST_CONFUSED]), len(matrix) - 1]
    part, few = matrix[np.ix_(shown, shown)], len(shown) <= 7
    title = "Confusion at the thresholds" if len(shown) == len(matrix) else f"The {MOST_CONFUSED} most confused classes"
    figure, axes = _axes(title, "Predicted", "Labelled", (0.26, 0.28, 0.7, 0.63))
    shares = part / np.maximum(matrix[shown].sum(axis=1, keepdims=True), 1)
    shares[-1] = part[-1] / np.maximum(matrix[:, shown].sum(axis=0), 1)  # of a class's predictions; nothing is labelled
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.15, edgecolors="white", linewidth=0.5)
    ticks, labels = np.arange(len(shown)) + 0.5, [_short(names[index], 12) for index in shown]
    axes.set_xticks(
        ticks, labels, rotation=35 if few else 90, ha="right" if few else "center", fontsize=9 if few else 7
    )
    axes.set_yticks(ticks, labels, fontsize=9 if few else 7)
    axes.invert_yaxis()
    for row, column in np.argwhere(part if not few else np.ones_like(part))[: -1 if few else None]:
        if few or row == column or len(shown) - 1 in (row, column) or shares[row, column] >= 0.02:
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(
                ticks[column],
                ticks[row],
                str(part[row, column]),
                ha="center",
                va="center",
                color=colour,
                size=10 if few else 5,
            )
    return Plot("confusion_matrix", "Confusion matrix, with a background row and column", figure)


@styled
def costs(by_kind: Mapping[str, float]) -> Plot:
    figure, axes = _axes("mAP50 gained by fixing only this", "", "", (0.38, 0.1, 0.56, 0.81))
    ranked = sorted(by_kind.items(), key=lambda item: item[1])
    bars = axes.barh(*zip(*ranked), color=COLOURS[0])
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.set_xlim(0, max(ranked[-1][1], 0.01) * 1.22)
    axes.locator_params(axis="x", nbins=4)
    return Plot("mistakes", "The mAP50 that each kind of mistake costs", figure)


@styled
def training_curves(history: Sequence[Mapping[str, float]]) -> Plot:
    figure = Figure((10, 3.9))
    losses = figure.add_axes((0.065, 0.13, 0.415, 0.78), title="Loss (dashed: val)", xlabel="Epoch")
    scores = figure.add_axes((0.565, 0.13, 0.415, 0.78), title="Val, by Ultralytics", xlabel="Epoch")

    def line(axes: Axes, key: str, **style: Any) -> None:
        rows = [row for row in history if key in row]
        axes.plot(
            [row["epoch"] for row in rows], [row[key] for row in rows], marker="." if len(rows) < 30 else "", **style
        )

    for colour, part in zip(COLOURS, ("box", "cls", "dfl")):
        line(losses, f"train_{part}_loss", color=colour, label=part)
        line(losses, f"val_{part}_loss", color=colour, linestyle="--")
    line(scores, "map50", color=COLOURS[0], label="mAP50")
    line(scores, "map", color=COLOURS[1], label="mAP50-95")
    for axes, corner in ((losses, "upper right"), (scores, "upper left")):
        axes.set_ylim(bottom=0)
        axes.locator_params(axis="x", integer=True)
        axes.grid()
        _legend(axes, loc=corner)
    return Plot("training_curves", "Losses and validation mAP by epoch", figure)


@styled
def overlaid(scores: Sequence[Score]) -> list[Plot]:
    """Two runs' curves: the mean of classes, then the main classes."""
    plots, curves = [], [_interpolated(score)[0] for score in scores]
    labelled = np.flatnonzero(scores[0].matches.label_counts[0]).tolist()
    panels = {"pr_mean": ("Mean of classes", labelled)}
    panels |= {f"pr_class_{index}": (_short(scores[0].names[index]), [index]) for index in main_classes(scores[0])}
    for name, (title, classes) in panels.items():
        figure, axes = _unit_axes(f"{title}, at IoU 0.5")
        for side, colour, score, curve in zip("ab", COLOURS[1::-1], scores, curves):
            label = f"{side}: {score.ap[0, classes].mean():.3f}"
            axes.plot(HUNDRED_AND_ONE_POINTS.recalls, curve[classes].mean(axis=0), color=colour, label=label)
        _legend(axes, loc="lower left" if scores[0].figures["map50"] > 0.5 else "upper right")
        plots.append(Plot(name, f"{title}: precision against recall of both runs", figure))
    return plots
