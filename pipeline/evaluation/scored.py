"""scored.npz: the labels and predictions of an evaluation, kept so that runs can be compared."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError
from pipeline.stored import Stored, require_version

FILE_NAME = "scored.npz"
VERSION = 1
_LABEL_COLUMNS = tuple(column.name for column in fields(Boxes))
_PREDICTION_COLUMNS = ("xyxy", "classes", "scores", "images", "box_area")


@dataclass(frozen=True)
class Negatives:
    """Fire-free images from outside the dataset. They count for false alarms, and not for mAP."""

    files: list[str] = field(default_factory=list)
    paths: list[Path | None] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)  # of each file's bytes; empty text where only its name is known
    groups: list[int] = field(default_factory=list)  # equal for frames of one video
    predictions: Boxes = field(default_factory=Boxes)

    def __len__(self) -> int:
        return len(self.files)


class Scored(Stored, frozen=True, tag=VERSION):
    labels: LabelSet
    predictions: Boxes
    groups: Array  # (images,) equal for related images
    leaked: Array | None = None  # (images,) booleans; None where it is unknown
    negatives: Negatives = Negatives()
    flagged: Array | None = None  # (images + negatives,) whether `watch` would count it; None in files from 0.1

    def of_images(self, images: Array) -> Scored:
        """Only these of the dataset's images, in this order."""
        return Scored(self.labels.take(images), self.predictions.of_images(images), self.groups[images])

    def save(self, folder: Path) -> None:
        labels = self.labels
        negatives = self.negatives
        known = {"leaked": self.leaked, "flagged": self.flagged}
        arrays: dict[str, Any] = {
            "version": VERSION,
            "files": labels.files,
            "paths": _as_texts(labels.paths),
            "sizes": labels.sizes,
            "names": labels.names,
            "groups": self.groups,
            **{f"label_{name}": getattr(labels.boxes, name) for name in _LABEL_COLUMNS},
            **_prediction_arrays("prediction", self.predictions),
            **{name: flags for name, flags in known.items() if flags is not None},
        }
        if negatives:
            arrays |= {f"negative_{name}": getattr(negatives, name) for name in ("files", "digests", "groups")}
            arrays["negative_paths"] = _as_texts(negatives.paths)
            arrays |= _prediction_arrays("negative_prediction", negatives.predictions)
        np.savez(folder / FILE_NAME, **arrays)

    @classmethod
    def load(cls, folder: Path) -> Scored:
        path = folder / FILE_NAME
        if not path.is_file():
            raise InputError(
                f"{folder} is not an evaluated run: it has no {FILE_NAME}. Give a folder from evaluate or run."
            )
        try:
            with np.load(path) as stored:
                arrays = dict(stored)
            require_version(arrays["version"].item(), VERSION, path)
            return cls._from_arrays(arrays)
        except InputError:
            raise
        except (zipfile.BadZipFile, ValueError, EOFError, KeyError):
            raise InputError(f"{path} is damaged. Evaluate again.") from None

    @classmethod
    def _from_arrays(cls, arrays: Mapping[str, Array]) -> Scored:
        boxes = Boxes(**{name: arrays[f"label_{name}"] for name in _LABEL_COLUMNS})
        files = arrays["files"].tolist()
        names = arrays["names"].tolist()
        labels = LabelSet(files, _as_paths(arrays["paths"]), arrays["sizes"], names, boxes)
        negatives = Negatives()
        if "negative_files" in arrays:
            negatives = Negatives(
                arrays["negative_files"].tolist(),
                _as_paths(arrays["negative_paths"]),
                arrays["negative_digests"].tolist(),
                arrays["negative_groups"].tolist(),
                _predictions("negative_prediction", arrays),
            )
        predictions = _predictions("prediction", arrays)
        return cls(labels, predictions, arrays["groups"], arrays.get("leaked"), negatives, arrays.get("flagged"))


def _as_texts(paths: Sequence[Path | None]) -> list[str]:
    return [str(path.absolute()) if path else "" for path in paths]


def _as_paths(texts: Array) -> list[Path | None]:
    return [Path(text) if text else None for text in texts.tolist()]


def _prediction_arrays(prefix: str, boxes: Boxes) -> dict[str, Array]:
    return {f"{prefix}_{name}": getattr(boxes, name) for name in _PREDICTION_COLUMNS}


def _predictions(prefix: str, arrays: Mapping[str, Array]) -> Boxes:
    return Boxes(**{name: arrays[f"{prefix}_{name}"] for name in _PREDICTION_COLUMNS})
