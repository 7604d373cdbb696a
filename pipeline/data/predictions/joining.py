"""Reads predictions in any format and joins them to labels, or names the reason that they don't fit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path, PurePosixPath, PureWindowsPath

import msgspec
import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.classes import Renames, class_places, reclass, require_classes
from pipeline.data.formats.coco import Bbox, bboxes, column, read_coco
from pipeline.data.formats.yolo import boxes_from_rows, is_label_file, relative_names
from pipeline.data.formats.yolo_text import Row, read_rows
from pipeline.data.json_text import collector_paused, decode_in_pieces, json_bytes
from pipeline.data.labelset import LabelSet
from pipeline.data.names import NameIndex
from pipeline.data.predictions import lines as jsonl
from pipeline.errors import InputError, examples
from pipeline.files import walk_files
from pipeline.metrics.errors import best_overlaps
from pipeline.metrics.overlaps import find_overlaps
from pipeline.metrics.protocols import VOC

SAMPLED_IMAGES, SURE_PREDICTIONS = 100, 2000  # enough to tell whether class ids are shifted


@dataclass(frozen=True)
class Predictions:
    boxes: Boxes  # `images` index the labels' images
    names: Sequence[str]
    sizes: Array | None = None  # of the labels' images, where the file states them


class Result(msgspec.Struct, gc=False):
    """One row of a COCO results file. Ultralytics adds `file_name`."""

    image_id: int | str
    category_id: int
    bbox: Bbox
    score: float
    file_name: str | None = None


def read_predictions(path: Path, labels: LabelSet, class_offset: int | None = None) -> Predictions:
    """`class_offset` is added to the class ids of a file that has no class names."""
    if not path.exists():
        raise InputError(f"{path} doesn't exist. Give predictions.jsonl, a COCO results file or a save_txt folder.")
    if path.is_dir():
        path = next(
            (one for name in (jsonl.FILE_NAME, "predictions.json", "labels") if (one := path / name).exists()), path
        )
    try:
        if path.is_dir():
            return _from_text(path, labels, class_offset)
        if path.suffix.lower() in (".jsonl", ".ndjson"):
            return join_lines([path], labels)
        text = json_bytes(path)
        if text[:1000].lstrip().startswith(b"["):
            return _from_results(path, text, labels, class_offset)
        named = read_coco(path, scored=True)
        _require_sizes(path, labels)
        images = _images_named(named.files, labels, path)
        return Predictions(replace(named.boxes, images=images[named.boxes.images]), named.names)
    except ValueError as error:
        raise error if isinstance(error, InputError) else InputError(f"{path}: {error}.") from None


def join(labels: LabelSet, predictions: Predictions, renames: Renames) -> tuple[LabelSet, Boxes]:
    """Both over one list of class names. A class that only the predictions have is added to it."""
    require_classes(renames, [*labels.names, *predictions.names], "rename")
    labels.require_within_limits(predictions.boxes)
    labels = labels.renamed(renames)
    names = list(labels.names)
    shared = [place for place in class_places(predictions.names, names, renames) if 0 <= place < len(labels.names)]
    boxes = reclass(predictions.boxes, predictions.names, names, renames)
    if len(boxes) and labels.names and not shared:
        raise InputError(
            f"No predicted class ({examples(predictions.names)}) is among the labels' classes "
            f"({examples(labels.names)}). Join them with rename={{old:new}}."
        )
    if predictions.sizes is not None and not labels.sizes.all():
        unknown = ~labels.sizes.all(axis=1, keepdims=True)
        growth = np.where(unknown & (labels.format == "yolo"), predictions.sizes, 1)
        grown = labels.boxes.moved_to(labels.boxes.xyxy * np.tile(growth[labels.boxes.images], 2))
        labels = replace(labels, boxes=grown, sizes=np.where(unknown, predictions.sizes, labels.sizes))
    return replace(labels, names=names), boxes


def _images_named(names: Sequence[str], labels: LabelSet, path: Path) -> Array:
    """The labelled image that each name means."""
    index, by_path, taken = NameIndex(labels.files), None, dict[int, str]()
    pictured = any(labels.paths)
    for name in names:
        found = index.find(name)
        # A name's extra folders must be those that the image is in, unless it is a whole path from another machine.
        path_like = PureWindowsPath(name)
        longer = len(found) == 1 and not path_like.root and len(path_like.parts) > labels.files[found[0]].count("/") + 1
        if (len(found) != 1 or longer) and pictured:
            by_path = by_path or NameIndex([labels.where(image) for image in range(len(labels))])
            found = by_path.find(name) or ([] if longer else found)
        if not found:
            raise InputError(
                f"{path}: the image {name} isn't among the labelled ones, such as {examples(labels.files, 2)}. "
                "Check split=; a fire-free image needs its image file or an empty label."
            )
        if len(found) > 1:
            options = examples([labels.files[image] for image in found])
            raise InputError(f"{path}: {name} could be {options}. Use predictions whose names have their folders.")
        if found[0] in taken:
            raise InputError(f"{path}: {taken[found[0]]} and {name} both stand for the image {labels.files[found[0]]}.")
        taken[found[0]] = name
    return np.array(list(taken), np.int64)


def _require_sizes(path: Path, labels: LabelSet) -> None:
    if labels.in_shares:
        raise InputError(f"{path} is in pixels, but the YOLO labels' sizes are unknown. Put their images beside them.")


def read_lines(paths: Sequence[Path]) -> tuple[list[str], Predictions]:
    """The images that these JSONL files name, and their boxes, in the files' own order."""
    files, sizes, corners, scores, classes = [], [], [np.zeros((0, 4))], [np.zeros(0)], [np.zeros(0, np.int64)]
    names: dict[str | int, int] = {}
    for path in paths:
        for number, line in jsonl.read_lines(path):
            if line.frame is not None:
                raise InputError(f"{path}, line {number}: this is a video frame, and only images can be scored.")
            files.append(line.file)
            sizes.append((line.width, line.height))
            corners.append(np.array(line.boxes).reshape(-1, 4))
            scores.append(np.array(line.scores))
            classes.append(np.array([names.setdefault(name, len(names)) for name in line.classes], np.int64))
            if (corners[-1][:, 2:] < corners[-1][:, :2]).any():
                raise InputError(
                    f"{path}, line {number}: a box has x2 < x1 or y2 < y1. Boxes are corners, not x, y, w, h."
                )
    images = np.repeat(np.arange(len(files)), [len(row) for row in scores[1:]])
    boxes = Boxes(np.concatenate(corners), np.concatenate(classes), np.concatenate(scores), images)
    return files, Predictions(boxes, [str(name) for name in names], np.array(sizes, np.int64).reshape(-1, 2))


def join_lines(paths: Sequence[Path], labels: LabelSet) -> Predictions:
    (files, found), path = read_lines(paths), paths[0]
    images = _images_named(files, labels, path)
    if len(images) < len(labels):
        missing = [labels.files[image] for image in np.setdiff1d(np.arange(len(labels)), images)]
        raise InputError(
            f"{path} has no line for {examples(missing)}. Every image needs one, also with no box: "
            "run detect on the whole split."
        )
    assert found.sizes is not None
    stated = found.sizes[np.argsort(images)]
    for image in np.flatnonzero(stated.all(axis=1) & labels.sizes.all(axis=1) & (stated != labels.sizes).any(axis=1)):
        ours, theirs = ("{}x{}".format(*size[image]) for size in (stated, labels.sizes))
        raise InputError(
            f"{path}: {labels.files[image]} is {ours} here but {theirs} in the labels. Is it the same image?"
        )
    if not stated.all():
        _require_sizes(path, labels)
    return Predictions(replace(found.boxes, images=images[found.boxes.images]), found.names, stated)


@collector_paused()
def _from_results(path: Path, text: bytes, labels: LabelSet, class_offset: int | None) -> Predictions:
    _require_sizes(path, labels)
    seen: dict[int | str, int] = defaultdict(lambda: len(seen))
    pieces, by_name = [], False
    for number, results in enumerate(decode_in_pieces(text, Result, path)):
        by_name = by_name if number else bool(results and results[0].file_name)
        keys = map(attrgetter("file_name" if by_name else "image_id"), results)
        images = np.fromiter(map(seen.__getitem__, keys), np.int64, len(results))
        pieces.append(
            (images, column(results, "category_id", np.int64), column(results, "score", float), bboxes(results))
        )
    images, ids, scores, xywh = (np.concatenate(parts) for parts in zip(*pieces))
    del pieces
    places = (
        _images_named([str(name) for name in seen], labels, path)
        if by_name
        else _images_by_id(list(seen), labels, path)
    )
    if min(xywh[:, 2].min(initial=0), xywh[:, 3].min(initial=0)) < 0:
        raise InputError(f"{path}: a bbox has a negative side. COCO wants x, y, width, height.")

    if class_offset is None and labels.format != "coco" and len(ids):
        # YOLO and VOC labels have no COCO ids. Ultralytics counts from 1, and other tools from 0 or 1.
        from_zero, from_one = ids.min() == 0, ids.max() == len(labels.names) or by_name
        if not from_zero and not from_one:
            raise InputError(
                f"{path}: category ids could count from 0 or from 1. Give class_offset=0 or class_offset=-1."
            )
        ids = ids - (not from_zero)
    elif (
        class_offset is None
        and by_name
        and labels.class_ids
        and len(ids)
        and 1 <= ids.min() <= ids.max() <= len(labels.names)
    ):
        ids = np.array(labels.class_ids)[ids - 1]  # Ultralytics numbers the classes by position
    boxes = Boxes.from_xywh(xywh, _classes_by_id(ids, labels, path, class_offset), scores=scores, images=places[images])
    return _unless_shifted(boxes, labels, path, class_offset)


def _images_by_id(ids: Sequence[int | str], labels: LabelSet, path: Path) -> Array:
    """COCO labels have ids of their own. For the others, an id is the file's stem, or the stem as a number."""
    places: dict[int | str, list[int]] = defaultdict(list)
    for image, own in enumerate(labels.image_ids or [PurePosixPath(name).stem for name in labels.files]):
        places[str(own)].append(image)
        if str(own).isdecimal():
            places[int(own)].append(image)
    for one in ids:
        if one not in places:
            raise InputError(f"{path}: image_id {one!r} isn't among the labels' images. Check labels= and split=.")
        if len(places[one]) > 1:
            options = examples([labels.files[image] for image in places[one]])
            raise InputError(f"{path}: image_id {one!r} could be {options}. Add file_name to each result.")
    return np.array([places[one][0] for one in ids], np.int64)


def _from_text(folder: Path, labels: LabelSet, class_offset: int | None) -> Predictions:
    paths = [path for path in walk_files(folder, frozenset({".txt"})) if is_label_file(path)]
    if not paths:
        raise InputError(f"{folder} holds no predictions.jsonl, predictions.json or .txt files.")
    if labels.format != "yolo" and not labels.sizes.all():
        raise InputError(f"{folder} holds shares of the image, but the labels don't state every image's size.")
    # Ultralytics' val writes a/1.jpg's boxes to a_1.txt.
    flat = {name.replace("/", "_").rpartition(".")[0] + ".txt": name for name in labels.files}
    names = [flat.get(name, name) if len(flat) == len(labels) else name for name in relative_names(paths)]
    rows: list[list[Row]] = [[] for _ in labels.files]
    for image, path in zip(_images_named(names, labels, folder), paths):
        rows[image] = read_rows(path, None, scored=True)
    boxes = boxes_from_rows(rows, labels.sizes)
    by_position = replace(labels, class_ids=labels.class_ids and list(range(len(labels.names))))
    boxes = replace(boxes, classes=_classes_by_id(boxes.classes, by_position, folder, class_offset))
    return _unless_shifted(boxes, labels, folder, class_offset)


def _classes_by_id(ids: Array, labels: LabelSet, path: Path, class_offset: int | None) -> Array:
    if not len(ids):
        return ids
    if not labels.class_ids:
        raise InputError(f"{path} has class ids, but the labels have only names. Put a classes.txt beside the labels.")
    known, ids = np.array(labels.class_ids), ids + (class_offset or 0)
    places = np.searchsorted(known, ids).clip(max=len(known) - 1)
    if (known[places] != ids).any():
        shift = next((shift for shift in (1, -1) if np.isin(ids + shift, known).all()), None)
        cause = f"The ids look off by one: correct them, or give class_offset={shift}." if shift else "Check the file."
        listed = examples([f"{one} {name}" for one, name in zip(known, labels.names)], 5)
        raise InputError(f"{path}: class id {ids[known[places] != ids][0]} isn't among the labels' ({listed}). {cause}")
    return places


def _unless_shifted(boxes: Boxes, labels: LabelSet, path: Path, class_offset: int | None) -> Predictions:
    """Ids can be off by one and still all be known. Then the best boxes sit on labels of the neighbouring class."""
    if class_offset is None and len(boxes):
        first = np.flatnonzero(
            boxes.images <= np.flatnonzero(np.bincount(labels.boxes.images))[:SAMPLED_IMAGES].max(initial=0)
        )
        sure = boxes[first[np.argsort(-boxes.scores[first])[:SURE_PREDICTIONS]]]
        truth = labels.boxes[np.flatnonzero(labels.boxes.images <= sure.images.max(initial=0))]
        pairs = best_overlaps(find_overlaps(truth, sure, truth.images, sure.images, 0.5, VOC.matching))
        shifts = truth.classes[pairs.labels] - sure.classes[pairs.predictions]
        for shift in (1, -1):
            if (shifts == shift).sum() > max(2, 4 * (shifts == 0).sum(), len(shifts) / 2):
                raise InputError(
                    f"{path}: the class ids look off by one, since most boxes sit on labels of the "
                    f"{'next' if shift > 0 else 'previous'} class. Correct them, or say with class_offset= what to add "
                    "to them (0 scores them as they are)."
                )
    return Predictions(boxes, labels.names)
