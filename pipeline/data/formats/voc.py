"""Pascal VOC XML: a file for each image. Corners are kept as written."""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from pipeline.data.formats.base import MAX_FILE_BYTES, Hints, LabelFormat
from pipeline.data.formats.shapes import Corners, Drawn, gathered, number, refuse_score, turned
from pipeline.data.formats.xml_text import parse_xml, root_tag
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError


def recognises(path: Path) -> bool:
    return root_tag(path) == "annotation"


def read(files: Sequence[Path], hints: Hints) -> LabelSet:
    return gathered([_image(path) for path in files], hints.known_classes(files[0]))


def _image(path: Path) -> Drawn:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB for one image's boxes.")
    root = parse_xml(path, "annotation", FORMAT.title)
    width, height = (number(root.findtext(f"size/{side}"), f"{path}: <{side}>", 0) for side in ("width", "height"))
    image = Drawn((root.findtext("filename") or "").strip(), path, (width, height))
    for item in root.iter("object"):
        for tag in ("confidence", "score"):
            refuse_score(number(item.findtext(tag), f"{path}: <{tag}>", 1), path)
        difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "1.0", "true")
        image.add(item.findtext("name"), _box(item, path), difficult=difficult)
    if not image.boxes and root.find(".//bndbox") is not None:
        raise InputError(f"{path}: a <bndbox> stands outside any <object>, so this is not Pascal VOC.")
    return image


def _box(item: Element, path: Path) -> Corners:
    def numbers(parent: str, *tags: str) -> list[float]:
        return [number(item.findtext(f"{parent}/{tag}"), f"{path}: <{parent}/{tag}>") for tag in tags]

    if item.find("robndbox") is not None:  # roLabelImg's, in radians
        x, y, width, height, angle = numbers("robndbox", "cx", "cy", "w", "h", "angle")
        return turned((x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(angle))
    if item.find("bndbox") is None:
        raise InputError(f"{path}: an <object> has no <bndbox>. Export the labels with boxes.")
    x1, y1, x2, y2 = numbers("bndbox", "xmin", "ymin", "xmax", "ymax")
    attributes = {one.findtext("name"): one.findtext("value") for one in item.iterfind("attributes/attribute")}
    return turned((x1, y1, x2, y2), number(attributes.get("rotation"), f"{path}: a rotation", 0))  # CVAT's


FORMAT = LabelFormat("Pascal VOC XML", (".xml",), recognises, read, file_per_image=True)
