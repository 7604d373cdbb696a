"""The precision-recall plots. Each figure in a legend is read from the score that metrics.json holds."""

from collections.abc import Iterator, Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.colors import to_hex

from pipeline.evaluation.scoring import Settings
from pipeline.metrics import Score
from pipeline.metrics.outlines import Line, class_hits, mean_outline, outline, raw_curve, sampled_points
from pipeline.metrics.protocols import ELEVEN_POINTS, HUNDRED_AND_ONE_POINTS
from pipeline.report.charts import COLOURS, FAINT, GREY, Chart, Plot, Series
from pipeline.report.lettering import Lettering

VOC_FAMILY = ("voc", "voc11", "area")


def drawn_protocol(asked: Sequence[str], settings: Settings) -> str:
    """COCO, as in the headline, unless the keys point to another."""
    single = [name for name in VOC_FAMILY if name in asked]
    if single and (settings.iou != 0.5 or settings.inclusive_pixels or "coco" not in asked):
        return single[0]
    return "coco" if "coco" in asked else asked[0]


def main_classes(score: Score) -> list[int]:
    """As many of the classes that have an AP as there are colours: those with the most labels, in their own order."""
    scored = np.flatnonzero(~np.isnan(score.ap[0]))
    ranked = scored[np.argsort(-score.matches.label_counts[0, scored], kind="stable")]
    return sorted(ranked[: len(COLOURS)].tolist())


def all_classes(score: Score, lettering: Lettering) -> Plot:
    lines = _outlines(score)
    named = main_classes(score)
    series = [Series(None, *line, FAINT, "thin") for index, line in lines.items() if index not in named]
    series += [
        Series(f"{lettering.legends[index]} {score.ap[0, index]:.3f}", *lines[index], colour)
        for index, colour in zip(named, COLOURS)
    ]
    series.append(Series(f"mean {_mean_ap(score):.3f}", *mean_outline(list(lines.values())), "black", "shaded"))
    title = f"{_figure_name(score)} of {len(lines)} {'class' if len(lines) == 1 else 'classes'}"
    return Chart(title, _how_scored(score), series).plot("pr_curve", lettering)


def class_curves(score: Score, scores: Mapping[str, Score], lettering: Lettering) -> Iterator[tuple[int, Plot]]:
    """A plot for each class that has an AP. `scores` adds the other protocols that apply at the same IoU."""
    protocol = score.matches.protocol
    eleven, area = scores.get("voc11"), scores.get("area")
    if eleven and eleven.matches.protocol.thresholds[0] != protocol.thresholds[0]:
        eleven = None
    hits = class_hits(score.matches)
    eleven_hits = class_hits(eleven.matches) if eleven else []
    for index, line in _outlines(score).items():
        count = score.matches.label_counts[0, index]
        series = [Series(_legend(score, index), *line, COLOURS[0], "shaded")]
        if protocol.name != "area":
            label = _legend(area, index) if area and protocol.name in VOC_FAMILY else "raw curve"
            series.append(Series(label, *raw_curve(hits[index], count), GREY, "thin"))
        if eleven and not np.isnan(eleven.ap[0, index]):
            points = sampled_points(eleven_hits[index], eleven.matches.label_counts[0, index], ELEVEN_POINTS)
            series.append(
                Series("its 11 points" if eleven is score else _legend(eleven, index), *points, "black", "dots")
            )
        chart = Chart(lettering.titles[index], f"{_how_scored(score)}; labels: {count}", series)
        yield index, chart.plot(f"pr_class_{lettering.files[index]}", lettering)


def by_iou(coco: Score) -> Plot:
    scored = ~np.isnan(coco.ap[0])
    precisions = HUNDRED_AND_ONE_POINTS.precisions(coco.matches.curves()).reshape(*coco.ap.shape, -1)
    shades = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(coco.ap)))
    recalls = np.array(HUNDRED_AND_ONE_POINTS.recalls)
    series = [
        Series(f"{iou:.2f}: {ap[scored].mean():.3f}", recalls, curves[scored].mean(axis=0), to_hex(shade))
        for iou, curves, ap, shade in zip(coco.matches.protocol.thresholds, precisions, coco.ap, shades)
    ]
    subtitle = f"coco; their mean is mAP50-95 {coco.map:.3f}"
    return Chart("mAP at each IoU threshold", subtitle, series, legend_columns=4).plot("pr_by_iou")


def overlaid(scores: Sequence[Score], runs: Sequence[str]) -> Iterator[Plot]:
    """Several runs' curves: the mean of classes, then each class that has labels."""
    lettering = Lettering([*runs, *scores[0].names], "name")
    classes = Lettering(scores[0].names)
    lines = [_outlines(score) for score in scores]
    colours = [*COLOURS[1::-1], *COLOURS[2:]]

    def chart(title: str, curves: Sequence[Line], values: Sequence[float]) -> Chart:
        series = [
            Series(f"{name} {value:.3f}", *curve, colours[at % len(colours)], "line" if at < len(colours) else "dotted")
            for at, (name, curve, value) in enumerate(zip(lettering.legends, curves, values))
        ]
        return Chart(title, _how_scored(scores[0]), series)

    means = [mean_outline(list(own.values())) for own in lines]
    yield chart("Mean of classes", means, [_mean_ap(score) for score in scores]).plot("pr_mean", lettering)
    for index in np.flatnonzero(scores[0].matches.label_counts[0]).tolist():
        curves = [own[index] for own in lines]
        values = [score.ap[0, index] for score in scores]
        yield chart(classes.titles[index], curves, values).plot(f"pr_class_{classes.files[index]}", lettering)


def _outlines(score: Score) -> dict[int, Line]:
    matches = score.matches
    return {
        index: outline(hits, matches.label_counts[0, index], matches.protocol.integration)
        for index, hits in enumerate(class_hits(matches))
        if not np.isnan(score.ap[0, index])
    }


def _mean_ap(score: Score) -> float:
    return score.figures.get("map50", score.map)


def _figure_name(score: Score) -> str:
    return f"AP{score.matches.protocol.thresholds[0] * 100:g}"


def _legend(score: Score, index: int) -> str:
    return f"{score.matches.protocol.name} {_figure_name(score)} {score.ap[0, index]:.3f}"


def _how_scored(score: Score) -> str:
    protocol = score.matches.protocol
    text = f"{protocol.name}, IoU {protocol.thresholds[0]:g}"
    return f"{text}, inclusive pixels" if protocol.matching.inclusive_pixels else text
