"""What export, evaluate and crosscheck share: one split's labels, and a model's boxes on its images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.boxes import Boxes
from pipeline.data.labelset import UNSPLIT, LabelSet, Renames
from pipeline.data.layout import Splits, find_splits
from pipeline.data.presets import resolve
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.inference import Detector

LEAST_CONFIDENCE = 0.001  # AP needs the whole curve, as in Ultralytics' val


@dataclass(frozen=True)
class Data:
    path: Path
    splits: Splits
    renames: Renames  # a preset's own
    with_images: bool

    @classmethod
    def open(cls, data: str, with_images: bool = True) -> Data:
        path, renames = resolve(data)
        return cls(path, find_splits(path, with_images), renames, with_images)

    def choose(self, split: str | None) -> str:
        """The split asked for; by default test, or else val. Labels that have no splits are simply used."""
        split = "val" if split == "valid" else split
        if list(self.splits) == [UNSPLIT]:
            return UNSPLIT
        found = split or next((one for one in ("test", "val") if one in self.splits), next(iter(self.splits)))
        if found not in self.splits:
            raise InputError(f"{self.path} has no {found} split, only {', '.join(filter(None, self.splits))}.")
        return found

    def read(self, split: str) -> LabelSet:
        """YOLO labels are cleaned, as for training. COCO and VOC files are scored exactly as written."""
        if split not in self.splits:
            raise InputError(
                f"{self.path} has no {split} split. Make one with `firesight prepare`, and use its data.yaml."
            )
        labels = self.splits[split]()
        labels = labels.renamed(self.renames) if self.renames else labels
        if not len(labels):
            raise InputError(f"{self.path} lists no images.")
        return labels.cleaned() if labels.format == "yolo" else labels


def predict(detector: Detector, paths: Sequence[Path], title: str = "Detecting") -> Boxes:
    from tqdm import tqdm

    from pipeline.data.images import UnreadableImage, read_image

    try:
        results = tqdm(detector.map(paths, read_image), title, len(paths), leave=False, disable=None)
        return Boxes.stack([boxes for _, _, boxes in results])
    except UnreadableImage as error:
        raise InputError(f"{error}. Remove it, or use the clean copy that `firesight prepare` makes.") from None
