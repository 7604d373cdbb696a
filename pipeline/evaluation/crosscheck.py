"""crosscheck.json: Ultralytics' own val beside our module, and the steps from its figure to ours."""

from pathlib import Path

import msgspec

from pipeline.metrics.agreement import Agreement
from pipeline.metrics.explain import Step
from pipeline.stored import Stored, read_document

FILE_NAME = "crosscheck.json"


class Figures(msgspec.Struct, frozen=True, omit_defaults=True):
    """By Ultralytics' protocol."""

    map50: float
    map: float
    runtime: str | None = None


class Crosscheck(Agreement, Stored, frozen=True, tag=1, tag_field="version", kw_only=True):
    split: str
    images: int
    imgsz: int
    breakdown: dict[str, list[Step]] = msgspec.field(name="walk")
    val: Figures
    detect: Figures  # of the boxes that `detect` delivers


def read_crosscheck(folder: Path) -> Crosscheck | None:
    path = folder / FILE_NAME
    return read_document(path, Crosscheck) if path.is_file() else None
