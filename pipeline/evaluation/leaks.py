"""Which scored images are related to each other, and which leak from the training split."""

from dataclasses import dataclass

import numpy as np

from pipeline.boxes import Array
from pipeline.data.labelset import LabelSet
from pipeline.data.opening import Data
from pipeline.errors import InputError
from pipeline.files import read_json


@dataclass(frozen=True)
class Kinship:
    groups: Array  # (images,) equal for related images
    leaked: Array | None = None  # (images,) booleans; None where there is no training split to check against

    @classmethod
    def unknown(cls, labels: LabelSet) -> "Kinship":
        return cls(np.arange(len(labels)))

    def including(self, trained: Array | None) -> "Kinship":
        """With the images that the model itself was trained on, whatever split this dataset puts them in."""
        if trained is None or not trained.any():
            return self
        leaked = np.isin(self.groups, self.groups[trained])
        return Kinship(self.groups, leaked if self.leaked is None else leaked | self.leaked)


def find_kinship(data: Data, split: str, labels: LabelSet, groups_needed: bool) -> Kinship:
    if split == "train":
        return Kinship(_related(labels, None).groups, np.ones(len(labels), bool))
    audit_file = (data.path if data.path.is_dir() else data.path.parent) / "audit.json"
    audit = read_json(audit_file) if audit_file.is_file() and (audit_file.parent / "dataset").is_dir() else {}
    if set(groups := audit.get("groups", {}).get(split, {})) == set(labels.files):
        leaked = {leak["file"] for leak in audit["leaks"] if leak["split"] == split}
        return Kinship(
            np.array([groups[name] for name in labels.files]), np.array([name in leaked for name in labels.files])
        )
    if "train" not in data.splits:
        return _related(labels, None) if groups_needed else Kinship.unknown(labels)
    try:
        if not data.with_images and labels.format != "yolo":
            data = Data.open(str(data.path))
            pictured = data.splits[split]()
            return (
                _related(pictured, data.splits["train"]()) if len(pictured) == len(labels) else Kinship.unknown(labels)
            )
        return _related(labels, data.splits["train"]())
    except InputError as error:  # the scored split is fine, so its score is still due
        print(f"Note: leaks can't be checked. {error}")
        return Kinship.unknown(labels)


def _related(labels: LabelSet, train: LabelSet | None) -> Kinship:
    if not all(labels.paths) or (train and not all(train.paths)):
        return Kinship.unknown(labels)
    from pipeline.data.audit.fingerprints import fingerprint
    from pipeline.data.audit.leaks import relate, require_auditable

    parts = [labels, train] if train else [labels]
    require_auditable(sum(map(len, parts)))
    prints = fingerprint([path for part in parts for path in part.image_paths()])
    own, trained = np.split(relate([name for part in parts for name in part.files], prints).groups, [len(labels)])
    return Kinship(own, np.isin(own, trained) if train else None)
