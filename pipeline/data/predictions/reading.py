"""How a file of predictions is to be read, and what it holds before it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pipeline.boxes import Array
from pipeline.data.predictions.conventions import BoxFormat, Frame

ScoreColumn = Literal["last", "second"]
ImageIds = Literal["id", "stem"]
Repeats = Literal["drop", "keep"]
Missing = Literal["skip", "empty"]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The user's word on a file. What is left out follows the file's format, and is checked against the labels."""

    box_format: BoxFormat | None = None
    box_frame: Frame | None = None
    score_column: ScoreColumn | None = None
    image_ids: ImageIds | None = None
    class_offset: int | None = None
    class_map: Mapping[str, str] = field(default_factory=dict)
    repeats: Repeats | None = None
    missing: Missing | None = None


@dataclass(frozen=True, kw_only=True)
class Written:
    """A row for each prediction, joined to the labels' images, with its four numbers still as the file has them."""

    numbers: Array  # (N, 4)
    scores: Array
    classes: Array  # index `names`
    images: Array  # index the labels' images
    names: Sequence[str]
    box_format: BoxFormat  # these two are what the file's format prescribes
    box_frame: Frame
    listed: Array | None = None  # the images that the file names, if it can name one that has no box
    sizes: Array | None = None  # (images, 2) where the file states them
    class_offset: int | None = None  # what was added to its class ids; None if classes were joined another way
    # Where a file can be split into rows in several ways, the key that chooses this one, and what it says in words.
    key: str = ""
    meaning: str = ""
