"""Writes a folder for people to label: clean images, a model's boxes to start from, and a contact sheet."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from pipeline.boxes import Boxes
from pipeline.data.formats import write_prelabels
from pipeline.data.images import plain_copy, read_bytes, read_header, read_image
from pipeline.data.labelset import LabelSet
from pipeline.files import write_bytes, write_whole

IMAGES, SHEET = "images", "sheet.html"
LONGEST_STEM = 100


@dataclass(frozen=True)
class Picture:
    name: str  # what to call it; folders are dropped, and the name is made distinct
    image: Path
    boxes: Boxes  # a model's, in pixels
    reason: str  # why it is worth a look; the sheet has a heading for each
    caption: str = ""  # such as where it is from


def write_for_labelling(folder: Path, pictures: Sequence[Picture], names: Sequence[str], model: str) -> list[str]:
    """Makes `folder` a dataset that `data=` takes and that CVAT and Label Studio import, marked as model-labelled.

    `names` are the boxes' classes, and `model` names their source on the sheet. Returns each picture's file name.
    """
    files = []
    for picture, stem in zip(pictures, _distinct_stems(picture.name for picture in pictures)):
        suffix, content = _as_browsers_show(picture.image)
        files.append(stem + suffix)
        write_bytes(folder / IMAGES / files[-1], content)
    paths = [folder / IMAGES / file for file in files]
    sizes = np.array([read_header(path)[:2] for path in paths]).reshape(-1, 2)
    boxes = Boxes.stack([picture.boxes for picture in pictures]).clipped(sizes)
    labels = LabelSet(files, list(paths), sizes, list(names), boxes[boxes.box_area > 0])
    write_prelabels(labels, folder)
    write_whole(folder / SHEET, _sheet(labels, pictures, model))
    return files


def _distinct_stems(names: Iterable[str]) -> Iterator[str]:
    """Labelling tools keep one flat list of plain names, and a YOLO label goes by the stem alone."""
    copies = {"classes": 1}
    for name in names:
        stem = plain = re.sub(r"[^\w.-]+", "-", PurePosixPath(name).stem)[-LONGEST_STEM:].lstrip(".-") or "image"
        while stem.casefold() in copies:
            copies[plain.casefold()] += 1
            stem = f"{plain}-{copies[plain.casefold()]}"
        copies[stem.casefold()] = 1
        yield stem


def _as_browsers_show(path: Path) -> tuple[str, bytes]:
    suffix, content = plain_copy(path) or (path.suffix, read_bytes(path))
    if content.startswith((b"II", b"MM")):  # TIFF
        return ".png", cv2.imencode(".png", read_image(path))[1].tobytes()
    return suffix.lower(), content


def _sheet(labels: LabelSet, pictures: Sequence[Picture], model: str) -> str:
    from jinja2 import Environment, PackageLoader

    sections: dict[str, list[tuple[str, list[int], Boxes, str]]] = {}
    rows_of = labels.boxes.rows_by_image(len(labels))
    for picture, file, size, rows in zip(pictures, labels.files, labels.sizes.tolist(), rows_of):
        sections.setdefault(picture.reason, []).append((file, size, labels.boxes[rows], picture.caption))
    pages = Environment(loader=PackageLoader("pipeline.video"), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return pages.get_template(SHEET).render(sections=sections, names=labels.names, model=model, count=len(labels))
