"""Label Studio's JSON and JSON-MIN exports, and tasks for it to import. Its coordinates are percentages."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree.ElementTree import Element, SubElement

import msgspec

from pipeline.data.formats.base import PRELABELS, Hints, LabelFormat, NotLabels, head
from pipeline.data.formats.shapes import Corners, Drawn, around, ellipse, gathered, turned
from pipeline.data.formats.xml_text import encode_xml
from pipeline.data.images import IMAGE_SUFFIXES
from pipeline.data.json_text import decode, json_bytes
from pipeline.data.labelset import LabelSet
from pipeline.data.names import without_upload_prefix
from pipeline.errors import InputError
from pipeline.files import write_whole


class Value(msgspec.Struct):
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    rotation: float | None = None
    radius_x: float | None = msgspec.field(default=None, name="radiusX")
    radius_y: float | None = msgspec.field(default=None, name="radiusY")
    points: list[tuple[float, float]] | None = None
    rle: Any = None  # a brush's mask
    sequence: Any = None  # a video's keyframes
    rectanglelabels: list[str] = []
    polygonlabels: list[str] = []
    ellipselabels: list[str] = []
    labels: list[str] = []
    choices: list[str] = []

    @property
    def classes(self) -> list[str]:
        return self.rectanglelabels or self.polygonlabels or self.ellipselabels or self.labels


class Region(msgspec.Struct):
    """`image_rotation` only turns the editor's view: values always refer to the image as it was loaded."""

    value: Value | None = None
    id: str | int | None = None
    original_width: float | None = None
    original_height: float | None = None
    item_index: int | None = None


class Annotation(msgspec.Struct):
    result: list[Region] | None = None
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[Annotation] | None = None
    completions: list[Annotation] | None = None  # their name before version 1
    predictions: list[Any] | None = None


def recognises(path: Path) -> bool:
    text = head(path)
    is_full = b'"data"' in text and any(key in text for key in (b'"annotations"', b'"completions"', b'"predictions"'))
    is_short = b'"annotation_id"' in text or b'"original_width"' in text
    return (is_full or is_short) and b'"category_id"' not in text and (text.startswith(b"[") or b'"result"' in text)


def read(files: Sequence[Path], hints: Hints) -> LabelSet:
    """Only submitted annotations count: never predictions or drafts, and a task without one isn't fire-free."""
    images: list[Drawn] = []
    unfinished, relabelled = [], []
    for path in files:
        tasks = _tasks(path)
        count = len(images)
        by_image: dict[str, list[Annotation]] = defaultdict(list)
        for task, name in zip(tasks, _image_names(tasks, path)):
            by_image[name] += [one for one in task.annotations or task.completions or [] if not one.was_cancelled]
        for name, submitted in by_image.items():
            if not submitted:
                unfinished.append(f"{path}: {name}")
                continue
            if len(submitted) > 1:
                relabelled.append(f"{path}: {name}")
            chosen = max(reversed(submitted), key=lambda one: (one.ground_truth, one.updated_at or ""))
            images.append(_image(name, chosen.result or [], path))
        if len(images) == count:
            held = "only a model's predictions" if any(task.predictions for task in tasks) else "no annotation"
            raise NotLabels(f"{path} holds {held}. Submit the tasks in Label Studio, and export them as JSON.")
    labels = replace(gathered(images, hints.known_classes(files[0])), unsized_unit="normalised")
    return labels.noting("unfinished_images", unfinished).noting("relabelled_images", relabelled)


def _tasks(path: Path) -> list[Task]:
    text = json_bytes(path)
    if not text.lstrip().startswith(b"["):
        return [decode(text, Task, path)]
    records = decode(text, list[dict[str, Any]], path)
    try:
        if all(isinstance(record.get("data"), dict) for record in records):
            return msgspec.convert(records, list[Task], strict=False)
        return _from_short_form(records)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}.") from None


def _from_short_form(records: list[dict[str, Any]]) -> list[Task]:
    """JSON-MIN has a flat record for each annotation: the task's data, and a list of values for each tool."""
    tasks: dict[object, Task] = {}
    for number, record in enumerate(records):
        choices = [record[key] for key in ("choice", "choices") if isinstance(record.get(key), str)]
        regions = [Region(Value(choices=choices))] if choices else []
        for values in record.values():
            for value in values if isinstance(values, list) else []:
                if isinstance(value, dict):
                    regions.append(msgspec.convert(value | {"value": value}, Region, strict=False))
        task = tasks.setdefault(str(record.get("id", f"#{number}")), Task(record, []))
        if task.annotations is not None and (regions or record.get("annotation_id") or record.get("annotator")):
            updated = str(record.get("updated_at") or "")
            task.annotations.append(Annotation(regions, bool(record.get("was_cancelled")), updated_at=updated))
    return list(tasks.values())


def _image_names(tasks: list[Task], path: Path) -> list[str]:
    """Uploaded files lose the prefix that Label Studio gave them, unless that is all that tells two apart."""
    names = [_image_name(task, path) for task in tasks]
    plain = [
        name if "/upload/" not in f"/{name}" else without_upload_prefix(posixpath.basename(name)) for name in names
    ]
    return plain if len(set(plain)) == len(set(names)) else names


def _image_name(task: Task, path: Path) -> str:
    names = {key: _address_path(value) for key, value in task.data.items() if isinstance(value, str)}
    images = [name for name in names.values() if posixpath.splitext(name)[1].lower() in IMAGE_SUFFIXES]
    if name := names.get("image") or (images[0] if len(set(images)) == 1 else None):
        return name
    raise InputError(
        f"{path}: a task's data ({', '.join(list(task.data)[:5])}) doesn't name one image. Each task needs just "
        "one; for a video, label its frames."
    )


def _address_path(address: str) -> str:
    """The file in `/data/local-files/?d=a.jpg` or `https://host/a.jpg?signature`, without host or query."""
    if "://" not in address and not address.startswith("/data/"):
        return address.replace("\\", "/")
    try:
        parts = urlsplit(address)
    except ValueError:
        return ""
    local = parse_qs(parts.query.replace("+", "%2B")).get("d")
    return (local[0] if local else unquote(parts.path)).replace("\\", "/").lstrip("/")


def _image(name: str, regions: list[Region], path: Path) -> Drawn:
    sizes = [(one.original_width, one.original_height) for one in regions]
    size = next(((width, height) for width, height in sizes if width and height and min(width, height) > 1), (0, 0))
    image = Drawn(name, path, size)
    if any(region.item_index for region in regions):
        raise InputError(f"{path}: the task of {name} has several images. Only one image a task can be read.")
    for value, classes in _shapes(regions):
        if value.rle is not None or value.sequence is not None:
            raise InputError(f"{path}: {name} has a brush mask or a video track. Label it with rectangles or polygons.")
        for choice in value.choices:
            image.tag(choice)
        if box := _box(value, size, f"{path}, {name}"):
            for label in classes or [""]:
                image.add(label, box)
        elif value.x is not None:
            image.points_and_lines += 1
    return image


def _shapes(regions: list[Region]) -> Iterator[tuple[Value, list[str]]]:
    """Each shape once, with its classes. Several results may describe it: the rectangle, its labels, a choice."""
    by_shape: dict[object, list[Value]] = {}
    for number, region in enumerate(regions):
        if value := region.value:
            outline = (value.x, value.y, value.width, value.height, value.radius_x, tuple(value.points or ()))
            is_drawn = value.x is not None or value.points
            by_shape.setdefault((region.id, outline) if is_drawn else number, []).append(value)
    for values in by_shape.values():
        labels = [label for value in values for label in value.classes]
        yield values[0], list(dict.fromkeys(labels or [choice for value in values for choice in value.choices]))


def _box(value: Value, size: tuple[float, float], place: str) -> Corners | None:
    """In pixels, or normalised if the size isn't stated. A rectangle turns about its first corner."""
    if value.rotation and not all(size):
        raise InputError(f"{place}: a rotated shape needs original_width and original_height.")
    scale_x, scale_y = (side / 100 for side in (size if all(size) else (1, 1)))
    if value.points:
        return around((x * scale_x, y * scale_y) for x, y in value.points)
    if value.x is None or value.y is None:
        return None
    x, y = value.x * scale_x, value.y * scale_y
    if value.radius_x is not None and value.radius_y is not None:
        return ellipse((x, y), (value.radius_x * scale_x, value.radius_y * scale_y), value.rotation or 0)
    if value.width is None or value.height is None:  # a keypoint
        return None
    return turned((x, y, x + value.width * scale_x, y + value.height * scale_y), value.rotation or 0, (x, y))


def write(labels: LabelSet, folder: Path) -> None:
    """Tasks with the boxes as predictions, for local storage rooted at `folder`, and the labelling interface."""
    boxes = labels.boxes
    tasks = []
    for name, (width, height), rows in zip(labels.files, labels.sizes.tolist(), boxes.rows_by_image(len(labels))):
        results = []
        for row in rows.tolist():
            x1, y1, x2, y2 = (100 * boxes.xyxy[row] / (width, height, width, height)).clip(0, 100).tolist()
            value = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
            results.append(
                {
                    "id": f"box{row}",
                    "type": "rectanglelabels",
                    "from_name": "label",
                    "to_name": "image",
                    "original_width": width,
                    "original_height": height,
                    "image_rotation": 0,
                    "score": float(boxes.scores[row]),
                    "value": value | {"rectanglelabels": [labels.names[boxes.classes[row]]]},
                }
            )
        score = float(boxes.scores[rows].max(initial=0))
        prediction = {"model_version": "model-labelled", "score": score, "result": results}
        tasks.append({"data": {"image": f"/data/local-files/?d=images/{quote(name)}"}, "predictions": [prediction]})
    write_whole(folder / PRELABELS / "label-studio.json", msgspec.json.format(msgspec.json.encode(tasks)) + b"\n")

    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    tool = SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in labels.names:
        SubElement(tool, "Label", value=name)
    write_whole(folder / PRELABELS / "label-studio-config.xml", encode_xml(view, declaration=False))


FORMAT = LabelFormat("Label Studio JSON", (".json",), recognises, read, write)
