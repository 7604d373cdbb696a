"""CVAT's own XML, version 1.1: "for images", and "for video" with its tracks."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import msgspec

from pipeline.data.formats.base import PRELABELS, Hints, LabelFormat
from pipeline.data.formats.shapes import Corners, Drawn, around, ellipse, gathered, number, turned
from pipeline.data.formats.xml_text import encode_xml, parse_xml, root_tag
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError
from pipeline.files import write_whole

MAX_FRAMES = 1_000_000
_POINTS_AND_LINES = ("points", "polyline", "skeleton")
_OUTLINES = ("polygon", "mask")


def recognises(path: Path) -> bool:
    return root_tag(path) == "annotations"


def read(files: Sequence[Path], hints: Hints) -> LabelSet:
    images: list[Drawn] = []
    declared: dict[str, None] = {}
    for path in files:
        root = parse_xml(path, "annotations", FORMAT.title)
        for label in root.iterfind("meta/*/labels/label"):
            name = (label.findtext("name") or "").strip()
            if name and label.findtext("type") not in ("tag", *_POINTS_AND_LINES):
                declared[name] = None
        if root.find("image") is not None and root.find("track") is not None:
            raise InputError(f"{path} mixes images and tracks. Export it as CVAT for images 1.1.")
        images += _images(root, path) if root.find("image") is not None else _frames(root, path)
    return gathered(images, hints.known_classes(files[0]) or list(declared))


def _images(root: Element, path: Path) -> list[Drawn]:
    """A project's export keeps each subset's images in a folder of its name."""
    has_subsets = len({element.get("subset") for element in root.iterfind("image")}) > 1
    images = []
    for element in root.iterfind("image"):
        name = element.get("name", "").strip()
        if not name:
            raise InputError(f"{path}: an <image> has no name.")
        if has_subsets and element.get("subset"):
            name = f"{element.get('subset')}/{name}"
        width, height = (number(element.get(side), f"{path}: the {side} of {name}", 0) for side in ("width", "height"))
        image = Drawn(name, path, (width, height))
        for shape in element:
            if shape.tag == "tag":
                image.tag(shape.get("label", ""))
            elif shape.tag in _POINTS_AND_LINES:
                image.points_and_lines += 1
            else:
                group = shape.get("group_id") if shape.tag in _OUTLINES and shape.get("group_id") != "0" else None
                image.add(shape.get("label"), _box(shape, f"{path}, {name}"), group)
        images.append(image)
    return images


def _frames(root: Element, path: Path) -> list[Drawn]:
    """Every frame of the task, named as CVAT saves it. A frame that no track is on is fire-free."""
    if len(root.findall("meta/project/tasks/task")) > 1:
        raise InputError(f"{path} holds the tracks of several videos. Export the project as CVAT for images 1.1.")
    width, height = (
        number(root.findtext(f"meta//original_size/{side}"), f"{path}: <{side}>", 0) for side in ("width", "height")
    )
    tracks = [
        (track.get("label"), sorted(track, key=lambda shape: _frame(shape, path))) for track in root.iterfind("track")
    ]
    numbers = {_frame(shape, path) for _, shapes in tracks for shape in shapes if shape.get("outside") != "1"}
    numbers.update(_task_frames(root, path))
    frames = {frame: Drawn(f"frame_{frame:06d}", path, (width, height)) for frame in sorted(numbers)}
    for label, shapes in tracks:
        for shape, following in zip_longest(shapes, shapes[1:]):
            if shape.get("outside") == "1":
                continue
            first = _frame(shape, path)
            if shape.tag in _POINTS_AND_LINES:
                frames[first].points_and_lines += 1
                continue
            start = _box(shape, f"{path}, frame {first}")
            frames[first].add(label, start)
            if following is None:
                continue
            # CVAT writes every frame, but a file that holds only keyframes means the frames between them too.
            last = _frame(following, path)
            for frame in filter(frames.__contains__, range(first + 1, last)):
                end = _box(following, f"{path}, frame {last}")
                x1, y1, x2, y2 = (a + (b - a) * (frame - first) / (last - first) for a, b in zip(start, end))
                frames[frame].add(label, (x1, y1, x2, y2))
    return list(frames.values())


def _task_frames(root: Element, path: Path) -> range:
    def stated(tag: str, default: int) -> int:
        text = root.findtext(f"meta//{tag}") or ""
        return int(number(text.removeprefix("step="), f"{path}: <{tag}>", default))

    start, count, step = stated("start_frame", 0), stated("size", 0), max(stated("frame_filter", 1), 1)
    if count > MAX_FRAMES:
        raise InputError(f"{path} has {count:,} frames, over the limit of {MAX_FRAMES:,}.")
    return range(start, start + count * step, step)


def _frame(shape: Element, path: Path) -> int:
    frame = int(number(shape.get("frame"), f"{path}: the frame of a <{shape.tag}>"))
    if not 0 <= frame <= MAX_FRAMES:
        raise InputError(f"{path}: frame {frame:,} is outside the limits of 0 to {MAX_FRAMES:,}.")
    return frame


def _box(shape: Element, place: str) -> Corners:
    def numbers(*keys: str) -> list[float]:
        return [number(shape.get(key), f"{place}: `{key}` of a <{shape.tag}>") for key in keys]

    rotation = number(shape.get("rotation"), f"{place}: a rotation", 0)
    if shape.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        return turned((x1, y1, x2, y2), rotation)
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        return ellipse((x, y), (radius_x, radius_y), rotation)
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return left, top, left + width, top + height
    if shape.tag == "cuboid":
        return around(
            numbers(f"x{corner}{face}", f"y{corner}{face}") for corner in ("tl", "tr", "bl", "br") for face in "12"
        )
    if shape.tag == "polygon":
        pairs = (pair.partition(",")[::2] for pair in shape.get("points", "").strip("; ").split(";"))
        return around([number(value, f"{place}: a polygon's point") for value in pair] for pair in pairs)
    raise InputError(f"{place}: a <{shape.tag}> can't be made a box. Draw it as a rectangle.")


def write(labels: LabelSet, folder: Path) -> None:
    """cvat.xml for "Upload annotations", and cvat-labels.json for the task's raw label editor."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    task = SubElement(SubElement(root, "meta"), "task")
    SubElement(task, "name").text = "model-labelled"
    SubElement(task, "size").text = str(len(labels))
    SubElement(task, "mode").text = "annotation"
    declared = SubElement(task, "labels")
    for name in labels.names:
        label = SubElement(declared, "label")
        SubElement(label, "name").text = name
        SubElement(label, "type").text = "rectangle"
        SubElement(label, "attributes")
    boxes = labels.boxes
    rows_of = boxes.rows_by_image(len(labels))
    # CVAT numbers a task's images in order of name, and falls back on that number where a name doesn't match.
    for frame, index in enumerate(sorted(range(len(labels)), key=labels.files.__getitem__)):
        width, height = map(str, labels.sizes[index])
        image = SubElement(root, "image", id=str(frame), name=labels.files[index], width=width, height=height)
        for row in rows_of[index]:
            corners = {key: f"{value:.2f}" for key, value in zip(("xtl", "ytl", "xbr", "ybr"), boxes.xyxy[row])}
            fixed = {"label": labels.names[boxes.classes[row]], "source": "auto", "occluded": "0", "z_order": "0"}
            SubElement(image, "box", fixed | corners)
    write_whole(folder / PRELABELS / "cvat.xml", encode_xml(root))
    raw = [{"name": name, "type": "rectangle", "attributes": []} for name in labels.names]
    write_whole(folder / PRELABELS / "cvat-labels.json", msgspec.json.format(msgspec.json.encode(raw)) + b"\n")


FORMAT = LabelFormat("CVAT XML", (".xml",), recognises, read, write, states_splits=True)
