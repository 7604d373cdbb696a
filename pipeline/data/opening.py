"""Opens `data=` or `labels=`: a preset or a path, and the readers of its splits."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pipeline.data.classes import Renames
from pipeline.data.labelset import UNSPLIT, LabelSet
from pipeline.data.layout import Splits, find_splits
from pipeline.data.presets import resolve
from pipeline.errors import InputError


@dataclass(frozen=True)
class Data:
    path: Path
    splits: Splits
    renames: Renames  # a preset's own
    with_images: bool

    @classmethod
    def open(cls, data: str | Path, with_images: bool = True) -> Data:
        path, renames = resolve(str(data))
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

    def read_as_written(self, split: str) -> LabelSet:
        return self.splits[split]().renamed(self.renames)

    def read_all(self) -> dict[str, LabelSet]:
        return {split: self.read_as_written(split) for split in self.splits}
