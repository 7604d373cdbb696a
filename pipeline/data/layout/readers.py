"""What the two ways of joining labels to images both start from, and both give."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.data.formats.base import Hints, LabelFormat
from pipeline.data.labelset import Findings, LabelSet
from pipeline.data.layout.descriptions import Description
from pipeline.data.layout.listing import Listing


@dataclass(frozen=True)
class Source:
    """A dataset's label files of one format, and what is around them."""

    listing: Listing
    format: LabelFormat
    files: Sequence[Path]
    hints: Hints
    description: Description | None = None
    with_images: bool = True  # otherwise the labels stay as written, and their images may be absent
    is_one_file: bool = False  # the user named it, so it alone says which images there are


@dataclass(frozen=True)
class Readers:
    """A reader for each split, so that a caller pays only for the splits that it uses."""

    splits: Mapping[str, Callable[[], LabelSet]]
    used: set[Path]  # the files that were read, or that findings name, other than the images in the splits
    findings: Findings = field(default_factory=dict)  # that belong to no split
