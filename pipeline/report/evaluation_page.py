"""An evaluation's report.html, with its plots, its tables and its folder for relabelling."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from pipeline.boxes import Boxes
from pipeline.errors import examples
from pipeline.evaluation.doubts import Doubt, doubtful_labels
from pipeline.evaluation.scoring import Evaluation
from pipeline.metrics import operating
from pipeline.metrics.errors import Mistakes
from pipeline.report import curves, evaluation_tables, plots, sliders, verdict
from pipeline.report.advice import Advice, Context
from pipeline.report.evaluation_tables import WorkedTable
from pipeline.report.galleries import Galleries
from pipeline.report.lettering import Lettering
from pipeline.report.pages import SavedPlot, write_page

RELABEL = "relabel"
WORKED_ROWS = 12
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Drawn:
    """The plots that need only the scores, so that they can be drawn while the rest is computed."""

    alarms: list[SavedPlot]
    curves: list[SavedPlot]
    more_curves: list[SavedPlot]  # of the classes with fewer labels
    at_thresholds: list[SavedPlot]
    training: list[SavedPlot]


def draw(evaluation: Evaluation, protocols: Sequence[str], context: Context) -> Drawn:
    """`protocols` are those that were asked for."""
    out = context.out
    history = context.record.history
    alarm_plot = plots.alarm_curves(evaluation)
    drawn = Drawn([alarm_plot.save(out)] if alarm_plot else [], [], [], [], [])
    if history:
        drawn.training.append(plots.training_curves(history).save(out))
    score = evaluation.scores[curves.drawn_protocol(protocols, evaluation.settings)]
    if not score.matches.label_counts[0].any():
        return drawn
    lettering = Lettering(evaluation.scored.labels.names)
    if lettering.undrawable:
        log.warning(
            f"No installed font can draw {examples(lettering.undrawable)}, so PNG and PDF plots give numbers. "
            "Install one, such as Noto Sans CJK."
        )
    main = curves.main_classes(score)
    drawn.curves.append(curves.all_classes(score, lettering).save(out))
    for index, plot in curves.class_curves(score, evaluation.scores, lettering):
        group = drawn.curves if index in main else drawn.more_curves
        group.append(plot.save(out))
    if evaluation.scores["coco"].matches.label_counts[0].any():
        drawn.curves.append(curves.by_iou(evaluation.scores["coco"]).save(out))
    totals = _box_counts(evaluation).total()
    drawn.at_thresholds.append(plots.against_confidence(sliders.CONFIDENCES, totals, evaluation.thresholds).save(out))
    matrix = np.array(evaluation.metrics.operating_point.confusion_matrix.rows_are_labels)
    drawn.at_thresholds.append(plots.confusion(matrix, lettering).save(out))
    return drawn


def write_report(
    evaluation: Evaluation,
    mistakes: Mistakes,
    drawn: Drawn,
    worked: WorkedTable | None,
    advice: Advice,
    context: Context,
    path: Path,
) -> None:
    out = context.out
    metrics = evaluation.metrics
    counts = _box_counts(evaluation)
    tables = evaluation_tables.box_tables(evaluation, sliders.CONFIDENCES.tolist(), counts)
    tables["images"] = evaluation_tables.image_table(evaluation)
    tables["alarms"] = evaluation_tables.alarm_table(metrics)
    for name, table in tables.items():
        table.write_csv(out / "tables" / f"{name}.csv")
    tables["per_class"].write_latex(out / "tables" / "per_class.tex")

    label_counts = evaluation.scores["coco"].matches.label_counts[0]
    labelled = bool(label_counts.any())
    if labelled and worked is None:
        worked = evaluation_tables.worked_table(evaluation, int(label_counts.argmax()), WORKED_ROWS)
    doubts = doubtful_labels(evaluation, mistakes) if labelled else []
    galleries = Galleries(evaluation)
    aims = verdict.Aims.of(evaluation.settings.rule)
    write_page(
        "evaluation.html",
        path,
        metrics=metrics,
        context=context,
        verdict=verdict,
        aims=aims,
        advice=advice,
        tables=tables,
        worked=worked,
        worked_rows=WORKED_ROWS,
        drawn=drawn,
        costs=[plots.costs(mistakes.costs).save(out)] if labelled else [],
        alarm_slider=sliders.alarm_slider(evaluation, context.asked),
        box_slider=sliders.box_slider(evaluation, counts.total(), context.asked),
        model=msgspec.to_builtins(metrics.model),
        card_titles=sliders.TITLES,
        false_alarms=galleries.false_alarms(),
        missed_fires=galleries.missed_fires(),
        doubts=galleries.doubts(doubts),
        false_boxes=galleries.false_boxes(mistakes),
        missed_boxes=galleries.missed_boxes(),
        relabel=_export_for_relabelling(evaluation, doubts, out / RELABEL),
    )


def _box_counts(evaluation: Evaluation) -> operating.Counts:
    confidences = np.tile(sliders.CONFIDENCES, (len(evaluation.thresholds), 1))
    return operating.box_counts(evaluation.scores["coco"].matches, evaluation.scored.predictions.scores, confidences)


def _export_for_relabelling(evaluation: Evaluation, doubts: Sequence[Doubt], folder: Path) -> Path | None:
    """Each doubted image with its labels and the box that the model would add. None if there is no image to write."""
    labels = evaluation.scored.labels
    predictions = evaluation.scored.predictions
    if not any(labels.paths[doubt.image] for doubt in doubts):
        return None
    from pipeline.video.labelling import Picture, write_for_labelling

    pictures = []
    for doubt in doubts:
        if path := labels.paths[doubt.image]:
            boxes = labels.boxes[labels.boxes.images == doubt.image]
            if doubt.prediction is not None:
                boxes = Boxes.concatenate([boxes, predictions[doubt.prediction : doubt.prediction + 1]])
            pictures.append(Picture(labels.files[doubt.image], path, boxes, doubt.reason, str(doubt)))
    model = evaluation.metrics.model
    write_for_labelling(folder, pictures, labels.names, model.path if model else "the saved predictions")
    return folder.absolute()
