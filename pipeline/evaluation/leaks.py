"""Which scored images are related to each other, and which of them the model has seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from pipeline.boxes import Array
from pipeline.data.labelset import LabelSet
from pipeline.data.opening import Data
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.data.audit.related import Relations
    from pipeline.data.audit.seen import SeenImages


@dataclass(frozen=True)
class Leaks:
    """`basis` is what the images were checked against: the fingerprints stored with the model, only the digests of its
    training files, or the dataset's train split in their place. `statement` says that to a reader.
    """

    groups: Array  # (images,) equal for images that are related within the scored split
    leaked: Array | None  # (images,) booleans; None if nothing was checked
    basis: Literal["model", "model files", "train split"] | None
    statement: str

    @classmethod
    def unchecked(cls, labels: LabelSet, reason: str = "leaks=false") -> Leaks:
        return cls(np.arange(len(labels)), None, None, f"Leaks were not checked: {reason}.")


def find_leaks(
    data: Data, split: str, labels: LabelSet, seen: SeenImages | None, model: Path | None, groups_needed: bool = True
) -> Leaks:
    """`seen` is the record of the model at `model`. Saved predictions have neither, and a foreign model no record."""
    if seen is not None:
        return _against_model(labels, _completed(seen, model))
    unknown = "This model has no record of its training images" if model else "Predictions don't say what a model saw"
    if "train" not in data.splits:
        leaks = Leaks.unchecked(labels, f"{unknown.lower()}, and the dataset has no train split")
        return Leaks(_groups(labels), None, None, leaks.statement) if groups_needed and all(labels.paths) else leaks
    try:
        if not all(labels.paths) and not data.with_images:
            data = Data.open(data.path)
            labels = _with_images(labels, data.read_as_written(split))
        leaked, trained = _against_train_split(data, split, labels)
    except InputError as error:  # the scored split is fine, so its score is still due
        return Leaks.unchecked(labels, str(error).rstrip("."))
    statement = (
        f"{unknown}, so leaks were checked against this dataset's {trained:,} train images. "
        "That holds only if the model was trained on those, and on no others."
    )
    return Leaks(_groups(labels), leaked, "train split", statement)


def seen_among(paths: Sequence[Path], seen: SeenImages | None, model: Path | None) -> Array:
    """(images,) whether the model has seen each of these image files. Without a record, none counts as seen."""
    return np.zeros(len(paths), bool) if seen is None else _completed(seen, model).has_seen(paths)


def _completed(seen: SeenImages, model: Path | None) -> SeenImages:
    """An earlier model recorded only digests, but its run folder may still link to the images."""
    from pipeline.data.audit.findings import FILE_NAME
    from pipeline.data.audit.seen import SeenImages
    from pipeline.data.staging import images_folder

    if model is None or not len(seen.files):
        return seen
    for folder in [model.absolute(), *model.absolute().parents][:3]:
        if (folder / FILE_NAME).is_file():
            paths = [path for path in images_folder(folder, "train").rglob("*") if path.is_file()]
            return seen | SeenImages.of_training(folder, seen.known_by_digest(paths))
    return seen


def _against_model(labels: LabelSet, seen: SeenImages) -> Leaks:
    relations = _relations([labels])
    leaked = seen.related_to(relations.traits, relations.groups)
    images = f"the {len(seen):,} images that Firesight trained or taught this model on"
    if not len(seen.files):
        return Leaks(relations.groups, leaked, "model", f"Leaks were checked against the fingerprints of {images}.")
    which = f"For {len(seen.files):,} of them the model" if len(seen.traits) else "The model"
    statement = (
        f"Leaks were checked against {images}. {which} recorded only digests, which find the very same files: "
        "a copy that was saved again or resized, or another frame of a video, would be missed."
    )
    return Leaks(relations.groups, leaked, "model files", statement)


def _against_train_split(data: Data, split: str, labels: LabelSet) -> tuple[Array, int]:
    """Which images leak, exactly as `prepare` counts them, and the size of the train split."""
    from pipeline.data.audit.findings import FILE_NAME, read_audit

    if split == "train":
        return np.ones(len(labels), bool), len(labels)
    folder = data.path if data.path.is_dir() else data.path.parent
    if (folder / FILE_NAME).is_file() and (folder / "dataset").is_dir():
        audit = read_audit(folder)
        if set(audit.groups.get(split, ())) == set(labels.files):
            leaked = {leak.file for leak in audit.leaks if leak.split == split}
            return np.array([name in leaked for name in labels.files]), audit.splits["train"].images
    # Images of the remaining split can link a scored image to a training image.
    parts = {own: labels if own == split else data.read_as_written(own) for own in data.splits}
    splits = np.repeat(list(parts), [len(part) for part in parts.values()])
    groups = _relations(list(parts.values())).groups
    return np.isin(groups[splits == split], groups[splits == "train"]), len(parts["train"])


def _with_images(labels: LabelSet, pictured: LabelSet) -> LabelSet:
    """The scored images with their files, from the same split as it is read with images."""
    places = {name: place for place, name in enumerate(pictured.files)}
    if not places.keys() >= set(labels.files):
        raise InputError("the images aren't beside the labels")
    return pictured.take(np.array([places[name] for name in labels.files]))


def _groups(labels: LabelSet) -> Array:
    return _relations([labels]).groups


def _relations(parts: Sequence[LabelSet]) -> Relations:
    from pipeline.data.audit.fingerprints import fingerprint
    from pipeline.data.audit.related import relate, require_auditable

    require_auditable(sum(map(len, parts)))
    prints = fingerprint([path for part in parts for path in part.image_paths()])
    return relate([name for part in parts for name in part.files], prints)
