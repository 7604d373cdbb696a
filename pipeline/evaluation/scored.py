"""scored.npz: the labels and predictions of an evaluation, kept so that runs can be compared."""

from __future__ import annotations

import zipfile
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError
from pipeline.files import FORMAT_VERSION, check_version

FILE_NAME = "scored.npz"
_LABEL_COLUMNS = tuple(field.name for field in fields(Boxes))
_PREDICTION_COLUMNS = ("xyxy", "classes", "scores", "images", "box_area")


@dataclass(frozen=True)
class Scored:
    labels: LabelSet
    predictions: Boxes
    groups: Array  # (images,) equal for related images

    def save(self, folder: Path) -> None:
        labels = self.labels
        np.savez(
            folder / FILE_NAME,
            version=FORMAT_VERSION,
            files=labels.files,
            paths=[str(path or "") for path in labels.paths],
            sizes=labels.sizes,
            names=labels.names,
            groups=self.groups,
            **{f"label_{name}": getattr(labels.boxes, name) for name in _LABEL_COLUMNS},
            **{f"prediction_{name}": getattr(self.predictions, name) for name in _PREDICTION_COLUMNS},
        )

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
        except (zipfile.BadZipFile, ValueError, EOFError):
            raise InputError(f"{path} is damaged. Evaluate again.") from None
        check_version(arrays["version"].item(), path)
        boxes = Boxes(**{name: arrays[f"label_{name}"] for name in _LABEL_COLUMNS})
        paths = [Path(one) if one else None for one in arrays["paths"].tolist()]
        labels = LabelSet(arrays["files"].tolist(), paths, arrays["sizes"], arrays["names"].tolist(), boxes)
        return cls(
            labels, Boxes(**{name: arrays[f"prediction_{name}"] for name in _PREDICTION_COLUMNS}), arrays["groups"]
        )
