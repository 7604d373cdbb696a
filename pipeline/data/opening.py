"""Opens `data=` or `labels=`: a preset or a path."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.data.classes import Renames
from pipeline.data.formats import DESCRIBED
from pipeline.data.formats.base import LabelFormat
from pipeline.data.labelset import UNSPLIT, LabelSet, merge_findings
from pipeline.data.layout.survey import Survey, survey
from pipeline.data.presets import PRESETS, fetch_preset, preset_named
from pipeline.errors import InputError


@dataclass(frozen=True)
class Data:
    """An open dataset. A split is read only when it is asked for."""

    path: Path
    with_images: bool
    renames: Renames  # a preset's own
    _survey: Survey

    @classmethod
    def open(cls, data: str | Path, with_images: bool = True) -> Data:
        """Open a preset, a folder, a zip, a data.yaml or a label file, in any format of the table.

        Without `with_images`, labels in pixels stay exactly as written, and the images may be absent.
        """
        if preset := preset_named(str(data)):
            path, renames = fetch_preset(preset), PRESETS[preset].renames
        else:
            path, renames = Path(data).expanduser(), {}
        if not path.exists():
            raise InputError(
                f"{data} doesn't exist. Give a folder, a zip, a data.yaml, a label file, or a preset: "
                f"{', '.join(PRESETS)}."
            )
        return cls(path, with_images, renames, survey(path, with_images))

    @property
    def format(self) -> LabelFormat:
        return self._survey.source.format

    @property
    def splits(self) -> tuple[str, ...]:
        """Of "train", "val" and "test", and `UNSPLIT` for images that are in none."""
        return self._survey.splits

    def choose(self, split: str | None) -> str:
        """The split asked for; by default test, or else val. Labels that have no splits are simply used."""
        split = "val" if split == "valid" else split
        if self.splits == (UNSPLIT,):
            return UNSPLIT
        found = split or next((one for one in ("test", "val") if one in self.splits), self.splits[0])
        if found not in self.splits:
            raise InputError(f"{self.path} has no {found} split, only {', '.join(filter(None, self.splits))}.")
        return found

    def read(self, split: str) -> LabelSet:
        """A split to score against: exactly as written, unless its format has it cleaned as for training."""
        labels = self._marked(self.read_as_written(split))
        if not len(labels):
            raise InputError(f"{self.path} lists no images.")
        labels = replace(labels, findings=merge_findings([labels.findings, self._survey.account_for(split, labels)]))
        return labels if self.format.scored_as_written else labels.cleaned()

    def read_as_written(self, split: str) -> LabelSet:
        """A split with nothing clipped or dropped, but for a preset's class changes."""
        if split not in self.splits:
            raise InputError(
                f"{self.path} has no {split} split. Make one with `firesight prepare`, and use its data.yaml."
            )
        labels = self._survey.read(split)
        return labels.renamed(self.renames) if self.renames else labels

    def read_all(self) -> dict[str, LabelSet]:
        """Every split as written. Together, their findings name each file that is neither used nor known clutter."""
        parts = {split: self.read_as_written(split) for split in self.splits}
        first = parts[self.splits[0]]
        findings = merge_findings([first.findings, self._survey.account(list(parts.values()))])
        return parts | {self.splits[0]: self._marked(replace(first, findings=findings))}

    def _marked(self, labels: LabelSet) -> LabelSet:
        description = self._survey.source.description
        is_marked = description and description.is_model_labelled and self.format == DESCRIBED
        return labels.noting("model_labelled", [str(self.path)] if is_marked else [])
