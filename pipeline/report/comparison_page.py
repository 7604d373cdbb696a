"""The report.html of `compare`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.evaluation.comparison import Compared
from pipeline.evaluation.pairing import thresholds_of
from pipeline.metrics.matching import FALSE_POSITIVE, TRUE_POSITIVE
from pipeline.report import comparison_tables, curves, verdict
from pipeline.report.pages import write_page
from pipeline.report.pictures import Gallery, Picture, labelled_picture, marks, with_pixels
from pipeline.report.tables import Table

CHANGED = 6
MOST_TURNED = 20


@dataclass(frozen=True)
class Change:
    pictures: list[Picture]  # of one image: with the first run's boxes, and with the other's
    caption: str


def write_comparison_page(compared: Compared, path: Path) -> None:
    comparison = compared.comparison
    out = path.parent
    names = [run.name for run in comparison.runs]
    tables = {"runs": comparison_tables.run_table(comparison)}
    plots = []
    changed = {}
    if compared.scores:
        tables["per_class"] = _class_table(compared)
        plots = [plot.save(out) for plot in curves.overlaid(compared.scores, names)]
        for at in range(1, len(names)):
            changed[f"Better in {names[at]}"], changed[f"Worse in {names[at]}"] = _changes(compared, at)
    for name, table in tables.items():
        table.write_csv(out / "tables" / f"{name}.csv")
        table.write_latex(out / "tables" / f"{name}.tex")
    write_page(
        "comparison.html",
        path,
        comparison=comparison,
        runs=compared.runs,
        describe=comparison_tables,
        verdict=verdict,
        tables=tables,
        curves=plots,
        changed=changed,
        turned={title: found for at in range(1, len(names)) for title, found in _turned(compared, at).items()},
    )


def _turned(compared: Compared, at: int) -> dict[str, Gallery]:
    """By title, the images that a run flags and the first doesn't, or the other way round."""
    shared = compared.shared
    name = compared.runs[at].name
    before, after = shared.flagged[0], shared.flagged[at]
    kinds = {
        f"Fires that {name} loses": shared.burning & before & ~after,
        f"Fires that {name} gains": shared.burning & ~before & after,
        f"False alarms that {name} adds": ~shared.burning & ~before & after,
        f"False alarms that {name} drops": ~shared.burning & before & ~after,
    }
    found = {}
    for title, mask in kinds.items():
        if rows := np.flatnonzero(mask & ~shared.leaked).tolist():
            pictures = [Picture(shared.files[row], shared.paths[row]) for row in rows[:MOST_TURNED]]
            found[title] = Gallery(with_pixels(pictures), len(rows))
    return found


def _class_table(compared: Compared) -> Table:
    names = [run.name for run in compared.runs]
    columns: list[tuple[str, Array]] = []
    for key, title in (("ap50", "AP50"), ("ap", "AP50-95")):
        first, *others = (np.array([row[key] for row in score.per_class.values()]) for score in compared.scores)
        columns.append((f"{names[0]} {title}", first))
        for name, values in zip(names[1:], others):
            columns += [(f"{name} {title}", values), ("difference", values - first)]
    rows = list(zip(compared.scores[0].names, *(values.tolist() for _, values in columns)))
    return Table(["class", *(title for title, _ in columns)], rows)


def _changes(compared: Compared, at: int) -> tuple[list[Change], list[Change]]:
    """The images on which a run does the most better, and the most worse, than the first."""
    labels = compared.scored[0].labels
    names = (compared.runs[0].name, compared.runs[at].name)
    first_boxes, first_mistakes = _at_own_thresholds(compared, 0)
    boxes, mistakes = _at_own_thresholds(compared, at)

    def change(image: int) -> Change:
        picture = labelled_picture(labels, image)
        drawn = (marks(own[own.images == image], labels.names, "question", scored=True) for own in (first_boxes, boxes))
        counts = f"{first_mistakes[image]} mistakes in {names[0]}, {mistakes[image]} in {names[1]}"
        return Change([replace(picture, marks=picture.marks + own) for own in drawn], f"{picture.name}: {counts}")

    def most(gains: Array) -> list[Change]:
        return [change(image) for image in np.argsort(-gains, kind="stable")[:CHANGED].tolist() if gains[image] > 0]

    return most(first_mistakes - mistakes), most(mistakes - first_mistakes)


def _at_own_thresholds(compared: Compared, at: int) -> tuple[Boxes, Array]:
    """A run's boxes above its thresholds, and each image's false positives plus misses."""
    run = compared.scored[at]
    matches = compared.scores[at].matches
    ranked = run.predictions[matches.order]
    verdicts = matches.verdicts()
    kept = ranked.scores >= thresholds_of(compared.runs[at].metrics, run)[ranked.classes]

    def per_image(images: Array) -> Array:
        return np.bincount(images, minlength=len(run.labels))

    hits, false = (per_image(ranked.images[kept & (verdicts == kind)]) for kind in (TRUE_POSITIVE, FALSE_POSITIVE))
    return ranked[kept], false + per_image(run.labels.boxes.images[matches.counted[0]]) - hits
