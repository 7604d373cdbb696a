"""What a label format has to provide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError

HEAD_BYTES = 1 << 14
MAX_FILE_BYTES = 32 << 20  # for one image's boxes
PRELABELS = "prelabels"  # the folder of what we write for labelling tools to import; never read as labels


class NotLabels(InputError):
    """The file is sound, but a model wrote its boxes."""


@dataclass(frozen=True)
class Hints:
    """What the rest of a dataset says about its label files."""

    classes: Callable[[Path], tuple[str, ...] | None] = lambda folder: None  # the class list for a folder's files
    class_order: tuple[str, ...] = ()  # as the dataset declares it, if it does
    keypoint_values: int | None = None  # numbers that follow each box, from a data.yaml's kpt_shape

    def known_classes(self, path: Path) -> tuple[str, ...]:
        """For a format that names its classes: the order that gives them ids, if the dataset has one."""
        return self.class_order or self.classes(path.parent) or ()


@dataclass(frozen=True)
class LabelFormat:
    """A row of the table of formats.

    `read` never looks for images. It gives a row for each image that the files cover, in which `files` is the image's
    name as they state it, `paths` the label file that the row came from, and `sizes` the stated size or 0.
    `write` puts its files in a dataset's folder, whose images are `images/<files>`.
    """

    title: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Path], bool]  # asked of every file with such a suffix, so it must be quick
    read: Callable[[Sequence[Path], Hints], LabelSet]
    write: Callable[[LabelSet, Path], None] | None = None
    file_per_image: bool = False  # paired with images by file name; otherwise a file lists many images
    lists_empty_images: bool = True  # if not, an image that it doesn't mention is fire-free
    states_splits: bool = False  # as the first folder of an image's name
    scored_as_written: bool = True  # if not, boxes are put on their images and cleaned first, as for training


def head(path: Path) -> bytes:
    """The start of a text file, from its first visible character, with any line end as a line feed."""
    with path.open("rb") as file:
        return file.read(HEAD_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip().replace(b"\r", b"\n")
