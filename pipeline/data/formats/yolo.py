"""YOLO labels: pairing images with their text files."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.formats.yolo_text import Row, is_label_file, read_rows
from pipeline.data.labelset import LabelSet, header_or_none
from pipeline.data.names import relative_names
from pipeline.errors import InputError


def child(folder: Path, name: str) -> Path | None:
    """The entry of this name, in any letter case."""
    if (folder / name).exists():
        return folder / name
    entries = folder.iterdir() if folder.is_dir() else ()
    return next((path for path in entries if path.name.lower() == name.lower()), None)


def twin_folder(folder: Path, own: str, other: str) -> Path | None:
    """`x/images/train` -> `x/labels/train`, and the like."""
    for parent in (folder, *folder.parents):
        if parent.name.lower() == own and (twin := child(parent.parent, other)):
            path = twin / folder.relative_to(parent)
            if path.is_dir():
                return path
    return None


def read_labelled_images(images: Sequence[Path], names: Sequence[str] | None, whole_folders: bool = True) -> LabelSet:
    """An image with no label file is fire-free. With `whole_folders`, label files with no image are noted."""
    indexes: dict[Path, dict[str, Path]] = {}
    label_files = []
    for image in images:
        if image.parent not in indexes:
            indexes[image.parent] = _label_index(twin_folder(image.parent, "images", "labels") or image.parent)
        index, stem = indexes[image.parent], unicodedata.normalize("NFC", image.stem)
        label_files.append(index.get(stem) or index.get(stem.casefold()) or index.get(image.name))
    if not any(label_files):
        raise InputError(
            f"{images[0].parent}: no image has a label file. YOLO keeps images/x.jpg's labels in labels/x.txt, or "
            "beside it. For a folder of fire-free images, use negatives=."
        )
    sizes = np.array([header[:2] if (header := header_or_none(image)) else (0, 0) for image in images])
    labels = _label_set(relative_names(images), list(images), sizes, label_files, names)
    orphans = {path for index in indexes.values() for path in index.values()} - set(label_files)
    return labels.noting("orphan_labels", sorted(map(str, orphans)) if whole_folders else [])


def read_bare_labels(label_files: Sequence[Path], names: Sequence[str] | None) -> LabelSet:
    """Labels whose images aren't there. Their names keep `.txt`, and their sizes are unknown."""
    sizes = np.zeros((len(label_files), 2), np.int64)
    return _label_set(relative_names(label_files), [None] * len(label_files), sizes, label_files, names)


def _label_index(folder: Path) -> dict[str, Path]:
    exact = {unicodedata.normalize("NFC", path.stem): path for path in folder.iterdir() if is_label_file(path)}
    return {stem.casefold(): path for stem, path in exact.items()} | exact


def _label_set(
    files: list[str],
    paths: list[Path | None],
    sizes: Array,
    label_files: Sequence[Path | None],
    names: Sequence[str] | None,
) -> LabelSet:
    boxes = boxes_from_rows([read_rows(path, names) if path else [] for path in label_files], sizes)
    names = names or [str(index) for index in range(boxes.classes.max(initial=0) + 1)]
    return LabelSet(files, paths, sizes, list(names), boxes, "normalised", class_ids=list(range(len(names))))


def boxes_from_rows(per_image: Sequence[list[Row]], sizes: Array) -> Boxes:
    table = np.array([row for rows in per_image for row in rows]).reshape(-1, 6)
    images = np.repeat(np.arange(len(per_image)), [len(rows) for rows in per_image])
    return Boxes(table[:, 1:5] * np.tile(np.maximum(sizes, 1)[images], 2), table[:, 0], table[:, 5], images)
