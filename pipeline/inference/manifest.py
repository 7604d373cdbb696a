"""model.json: what is known about a model."""

from typing import Annotated

import msgspec
from msgspec import Meta

from pipeline.boxes import Merging
from pipeline.metrics.operating import Thresholds
from pipeline.stored import Stored

Pixels = Annotated[int, Meta(ge=1)]


class Variant(msgspec.Struct, frozen=True):
    """One runtime as `export` measured it on val."""

    device: str
    map50: float
    map: float
    fps: float  # from pixels to boxes
    network_fps: float  # of the network alone, which is the ceiling
    accurate: bool  # whether it loses no more mAP than was allowed


class Portable(msgspec.Struct, frozen=True):
    """portable/model.onnx as `export` scored it on val."""

    map50: float
    map: float


class Manifest(Stored, frozen=True, tag=2, omit_defaults=True):
    """Version 1 has no merging and no digests, and the defaults stand for what it did."""

    names: Annotated[list[str], Meta(min_length=1)]  # of the classes
    imgsz: Pixels  # what the thresholds and the merging were chosen at
    strides: Annotated[list[Pixels], Meta(min_length=1)]
    sha256: str  # of the weights
    thresholds: Thresholds | None = None
    merging: Merging = Merging()
    canvas: tuple[int, int] | None = None  # the height and width of an ONNX file that takes no other
    runtime: str | None = None  # export's choice
    cpu_runtime: str | None = None  # and its choice among those that need no GPU
    variants: dict[str, Variant] = msgspec.field(default_factory=dict)
    portable: Portable | None = None
    # SHA-256 by file name: a changed byte in a network would otherwise go unnoticed
    digests: dict[str, str] = msgspec.field(default_factory=dict)
    trained_on: str | None = None  # short digests of the seen files; Model.seen knows more, except in version 1
