"""Pascal VOC XML labels."""

import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from pipeline.boxes import Boxes
from pipeline.data.classes import class_places
from pipeline.data.formats.yolo import relative_names
from pipeline.data.formats.yolo_text import MAX_FILE_BYTES
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError


def read_voc(xml_files: Sequence[Path], known_names: Sequence[str] | None) -> LabelSet:
    """Corners are kept as written. An image is named after its XML file, since `<filename>` goes stale on renaming."""
    files, sizes, corners, classes, images, difficult = [], [], [], [], [], []
    for image, (path, name) in enumerate(zip(xml_files, relative_names(xml_files))):
        root = _parse(path)
        stated = PurePosixPath((root.findtext("filename") or "").strip().replace("\\", "/"))
        files.append(name[:-4] + stated.suffix if stated.stem == path.stem and stated.suffix else name)
        sizes.append([_number(root, f"size/{side}", path, default=0) for side in ("width", "height")])
        for item in root.iterfind("object"):
            x1, y1, x2, y2 = (_number(item, f"bndbox/{tag}", path) for tag in ("xmin", "ymin", "xmax", "ymax"))
            if not (label := (item.findtext("name") or "").strip()):
                raise InputError(f"{path}: an <object> has no <name>. Add its class.")
            corners.append((min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)))
            classes.append(label)
            images.append(image)
            difficult.append((item.findtext("difficult") or "").strip().lower() in ("1", "1.0", "true"))
    names = list(known_names or ())
    class_places(sorted(set(classes)), names)
    return LabelSet(
        files,
        [None] * len(files),
        np.array(sizes, np.int64),
        names,
        Boxes(corners, class_places(classes, names), images=images, difficult=difficult),
        class_ids=list(range(len(names))) if known_names or len(names) == 1 else None,
    )


def _parse(path: Path) -> Element:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB for one image's boxes.")
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except DefusedXmlException:
        raise InputError(f"{path} declares XML entities, which are never expanded. Delete its <!DOCTYPE>.") from None
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise InputError(f"{path} is not Pascal VOC: its root is <{root.tag}>, not <annotation>.")
    return root


def _number(parent: Element, tag: str, path: Path, default: float = math.nan) -> float:
    text = (parent.findtext(tag) or "").strip()
    try:
        value = float(text.replace(",", ".")) if text else default
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{path}: <{tag}> must be a number, not {text[:30]!r}.")
    return value
