"""Images for a page. Their boxes are drawn by the browser, so they stay sharp when enlarged."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pipeline.boxes import Boxes
from pipeline.data.images import read_header, read_image
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError
from pipeline.machine import ordered_map
from pipeline.report.pages import embedded

SIDE = 560
QUALITY = 70
MOST_MARKS = 60  # of one kind on one picture
Kind = Literal["label", "prediction", "question"]


@dataclass(frozen=True)
class Mark:
    corners: list[float]  # in the pixels of the whole image
    kind: Kind
    text: str


@dataclass(frozen=True)
class Picture:
    name: str
    path: Path | None
    caption: str = ""
    marks: list[Mark] = field(default_factory=list)
    src: str | None = None  # None where the image isn't at hand
    width: int = 0
    height: int = 0

    def with_pixels(self) -> "Picture":
        from PIL import Image

        if self.path is None:
            return self
        try:
            header = read_header(self.path)
            image = Image.fromarray(read_image(self.path, at_least=SIDE * 2 // 3)[..., ::-1])
        except InputError:
            return self
        image.thumbnail((SIDE, SIDE), Image.Resampling.BILINEAR)
        image.save(jpeg := io.BytesIO(), "jpeg", quality=QUALITY)
        src = embedded(jpeg.getvalue(), "jpeg")
        return replace(self, path=self.path.resolve(), src=src, width=header.width, height=header.height)


@dataclass(frozen=True)
class Gallery:
    pictures: list[Picture]
    total: int  # that there are, shown or not
    leaked: int = 0  # of them


def with_pixels(pictures: Sequence[Picture]) -> list[Picture]:
    return list(ordered_map(Picture.with_pixels, pictures))


def marks(boxes: Boxes, names: Sequence[str], kind: Kind, scored: bool = False) -> list[Mark]:
    boxes = boxes[:MOST_MARKS]
    return [
        Mark(corners, kind, f"{names[index]} {score:.2f}" if scored else names[index])
        for corners, index, score in zip(boxes.xyxy.round(1).tolist(), boxes.classes.tolist(), boxes.scores.tolist())
    ]


def labelled_picture(labels: LabelSet, image: int, caption: str = "") -> Picture:
    """One of a dataset's images, with its labels."""
    own = marks(labels.boxes[labels.boxes.images == image], labels.names, "label")
    return Picture(labels.files[image], labels.paths[image], caption, own).with_pixels()
