"""audit.json: what is in a dataset, and what is wrong with it."""

from pathlib import Path

import msgspec

from pipeline.stored import Stored, read_document

FILE_NAME = "audit.json"


class SplitCounts(msgspec.Struct, frozen=True):
    """Of whole images, negatives included. `tiles` are staged beside them, and counted nowhere else."""

    images: int
    fire_free_images: int
    fire_free_share: float
    boxes: int
    boxes_per_class: dict[str, int]
    box_sizes: dict[str, int]  # by COCO's small, medium and large
    leaked_images: int
    negatives: int = 0
    tiles: int = 0


class LeakedImage(msgspec.Struct, frozen=True):
    split: str
    file: str
    train_file: str  # the closest training image
    kind: str
    similarity: float


class Audit(Stored, frozen=True, tag=1):
    """Files are named as staged, below their split's folder."""

    digest: str  # of every image's bytes, boxes and split
    classes: list[str]
    published_splits: bool  # whether every labelled image is in the split that its publisher chose
    warnings: list[str]
    splits: dict[str, SplitCounts]
    whole_frame_classes: list[str]
    absent_classes: dict[str, list[str]]  # split -> the classes that have no box in it
    findings: dict[str, list[str]]  # kind of problem -> where it was seen
    leak_kinds: dict[str, int]
    leaks: list[LeakedImage]
    groups: dict[str, dict[str, int]]  # split -> file -> a number that related images share
    sources: list[str] = msgspec.field(default_factory=list)  # `data=`


def read_audit(out: Path) -> Audit:
    """The audit in the folder of a `prepare`, `train` or `run`."""
    return read_document(out / FILE_NAME, Audit)
