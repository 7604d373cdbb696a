"""A model's boxes on image files, as one table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.boxes import Boxes
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.inference import Detector

LEAST_CONFIDENCE = 0.001  # AP needs the whole curve, as in Ultralytics' val


def predict(detector: Detector, paths: Sequence[Path], title: str = "Detecting") -> Boxes:
    """The boxes of every image, with `images` counting the paths. An unreadable image is an InputError."""
    return Boxes.stack(list(predict_each(detector, paths, title)))


def predict_each(detector: Detector, paths: Sequence[Path], title: str) -> Iterator[Boxes]:
    """As `predict`, an image at a time. `title` labels the progress bar."""
    from tqdm import tqdm

    from pipeline.data.images import UnreadableImage, read_image

    try:
        for _, _, boxes in tqdm(detector.map(paths, read_image), title, len(paths), leave=False, disable=None):
            yield boxes
    except UnreadableImage as error:
        raise InputError(f"{error}. Remove it, or use the clean copy that `firesight prepare` makes.") from None
