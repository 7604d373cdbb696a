"""Evaluated runs, opened and laid over the same images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.classes import ClassMap, name_key
from pipeline.errors import InputError, examples
from pipeline.evaluation import document
from pipeline.evaluation.document import Metrics
from pipeline.evaluation.rates import Images, by_boxes
from pipeline.evaluation.scored import Scored
from pipeline.stored import read_document


@dataclass(frozen=True)
class Evaluated:
    """A run as it was stored. `images` and `flagged` have a row for each of its images, negatives included."""

    name: str
    folder: Path
    metrics: Metrics
    scored: Scored
    images: Images
    flagged: Array

    @classmethod
    def open(cls, name: str, path: Path) -> "Evaluated":
        folder = path.parent if path.is_file() else path
        scored = Scored.load(folder)
        metrics = read_document(folder / document.FILE_NAME, Metrics)
        alarming = np.isin(scored.labels.names, metrics.operating_point.fire_classes)
        images = Images.of(scored, alarming)
        flagged = scored.flagged
        if flagged is None:
            flagged = by_boxes(scored.predictions, len(images), thresholds_of(metrics, scored), alarming).flagged
        return cls(name, folder, metrics, scored, images, flagged)


@dataclass(frozen=True)
class Shared:
    """The images that every run has, negatives included."""

    files: list[str]
    paths: list[Path | None]
    burning: Array
    groups: Array
    flagged: list[Array]  # for each run
    leaked: Array  # for any run
    notes: list[str]


def thresholds_of(metrics: Metrics, scored: Scored) -> Array:
    """(classes,) a run's thresholds, by the classes of `scored`."""
    stored = {name_key(name): point.threshold for name, point in metrics.operating_point.per_class.items()}
    return np.array([stored.get(name_key(name), 1.0) for name in scored.labels.names])


def aligned(runs: Sequence[Evaluated]) -> list[Scored]:
    """Each run over the first one's images and one list of classes, or a refusal.

    They share their groups, and an image has leaked if it has for any of them.
    """
    first = runs[0].scored.labels
    orders = [_order(runs[0], run) for run in runs]
    if len({run.metrics.data_digest for run in runs} - {None}) > 1:
        raise InputError("The runs were scored on different images with the same names. Evaluate them on one dataset.")
    names: Sequence[str] = ()
    for run in runs:
        names = ClassMap.between(run.scored.labels.names, names).names
    parts = [run.scored.of_images(order) for run, order in zip(runs, orders)]
    maps = [ClassMap.between(part.labels.names, names) for part in parts]
    for run, part, classes in zip(runs, parts, maps):
        if not _same_boxes(first.boxes, classes.apply(part.labels.boxes)):
            raise InputError(
                f"{runs[0].name} and {run.name} were scored on different images or labels, though the file names agree."
            )
    paths = [_any_path(own) for own in zip(*(part.labels.paths for part in parts))]
    labels = replace(first, names=list(names), paths=paths)
    groups = min((part.groups for part in parts), key=lambda groups: len(np.unique(groups)))
    leaked = np.any([run.images.leaked[order] for run, order in zip(runs, orders)], axis=0)
    return [Scored(labels, classes.apply(part.predictions), groups, leaked) for part, classes in zip(parts, maps)]


def shared_images(runs: Sequence[Evaluated], first: Scored) -> Shared:
    """`first` is the first of `aligned(runs)`."""
    # Negatives are known by their bytes, or by name where a run was scored from saved predictions.
    by_digest = all(all(run.scored.negatives.digests) for run in runs)
    places = [_negative_rows(run, by_digest) for run in runs]
    keys = [key for key in places[0] if all(key in own for own in places)]
    rows = [np.array([*_order(runs[0], run), *(own[key] for key in keys)], np.int64) for run, own in zip(runs, places)]
    if not len(rows[0]):
        raise InputError("The runs have no image in common. Evaluate them with the same data= or negatives=.")
    notes = []
    for run, own in zip(runs, places):
        stated = run.metrics.operating_point.false_alarms_by_source.get("negatives")
        if stated and not own:
            notes.append(f"{run.name} didn't keep its verdict on each negative. Evaluate it again to compare on those.")
        elif len(own) > len(keys):
            notes.append(
                f"{len(own) - len(keys)} of the negatives of {run.name} are left out, since another run lacks them."
            )
        if run.metrics.leaks.leaked_images and run.scored.leaked is None:
            notes.append(f"{run.name} didn't keep which of its images leak. Evaluate it again to leave them out.")
    burning = [run.images.burning[own] for run, own in zip(runs, rows)]
    agreed = np.all(burning, axis=0) == np.any(burning, axis=0)
    if not agreed.all():
        notes.append(f"The runs have different fire classes, so {(~agreed).sum()} images are left out of the rates.")
    count = len(first.labels)
    groups = np.append(first.groups, runs[0].images.groups[rows[0][count:]] + first.groups.max(initial=0) + 1)
    leaked = np.any([run.images.leaked[own] for run, own in zip(runs, rows)], axis=0)
    flagged = [run.flagged[own][agreed] for run, own in zip(runs, rows)]
    kept = np.array(rows)[:, agreed]
    files = [runs[0].images.files[row] for row in kept[0]]
    paths = [_any_path([run.images.paths[row] for run, row in zip(runs, own)]) for own in kept.T.tolist()]
    return Shared(files, paths, burning[0][agreed], groups[agreed], flagged, leaked[agreed], notes)


def _any_path(paths: Sequence[Path | None]) -> Path | None:
    """Of one image, as each run recorded it. Some may have moved since."""
    return next((path for path in paths if path and path.exists()), None)


def _negative_rows(run: Evaluated, by_digest: bool) -> dict[tuple[str, int], int]:
    """A key that comes again, as a video's name does, is told apart by its count."""
    negatives = run.scored.negatives
    counts: dict[str, int] = {}
    rows = {}
    for row, key in enumerate(negatives.digests if by_digest else negatives.files, len(run.scored.labels)):
        counts[key] = counts.get(key, 0) + 1
        rows[key, counts[key]] = row
    return rows


def _order(first: Evaluated, run: Evaluated) -> Array:
    """Where each of the first run's images stands in `run`."""
    files, own = first.scored.labels.files, run.scored.labels.files
    if only := sorted(set(files) ^ set(own)):
        raise InputError(
            f"{first.name} and {run.name} were scored on different images: only one has {examples(only)}. "
            "Evaluate them on one split."
        )
    place = {name: index for index, name in enumerate(own)}
    return np.array([place[name] for name in files], np.int64)


def _same_boxes(a: Boxes, b: Boxes) -> bool:
    tables = [np.column_stack([boxes.images, boxes.classes, boxes.xyxy]) for boxes in (a, b)]
    first, second = (table[np.lexsort(table.round(2).T)] for table in tables)
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=0.05)
