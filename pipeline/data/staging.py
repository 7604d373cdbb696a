"""Writes a clean YOLO dataset: links to the images, our own label files and our own data.yaml."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from pipeline.boxes import Array, centres_from_corners
from pipeline.data.audit.fingerprints import fingerprint
from pipeline.data.images import plain_copy
from pipeline.data.labelset import LabelSet
from pipeline.files import link_or_copy, write_whole
from pipeline.machine import ordered_map

FOLDER, VERSION = "dataset", 1


def images_folder(out: Path, split: str) -> Path:
    return out / FOLDER / "images" / split


def stage(splits: Mapping[str, LabelSet], out: Path, plain: Mapping[str, Array] | None = None) -> dict[str, LabelSet]:
    """Writes `out/data.yaml` and `out/dataset`, and returns each split with its staged names and paths.

    An image that Ultralytics would misread or alter is staged as a converted copy. `plain` says for each split which
    images need none, where their fingerprints are at hand.
    """
    plain = plain or {split: fingerprint(labels.image_paths()).plain for split, labels in splits.items()}
    staged = {split: _stage_split(labels, plain[split], out, split) for split, labels in splits.items()}
    names = dict(enumerate(next(iter(staged.values())).names))
    folders = {split: images_folder(Path(), split).as_posix() for split in staged}
    document = {"version": VERSION, **folders, "names": names}
    write_whole(out / "data.yaml", yaml.safe_dump(document, sort_keys=False, allow_unicode=True))
    return staged


def write_labels(labels: LabelSet, out: Path, split: str) -> None:
    """A label file for each image, whose name in the staged split is its `files` entry."""
    boxes, folder = labels.boxes, out / FOLDER / "labels" / split
    normalised = centres_from_corners(boxes.xyxy / np.tile(labels.sizes[boxes.images], 2)).tolist()
    lines = [
        "{} {:.10f} {:.10f} {:.10f} {:.10f}\n".format(index, *row) for index, row in zip(boxes.classes, normalised)
    ]
    _make_folders(folder, labels.files)
    for name, rows in zip(labels.files, boxes.rows_by_image(len(labels))):
        (folder / f"{name.rpartition('.')[0]}.txt").write_text("".join(lines[row] for row in rows.tolist()))


def _stage_split(labels: LabelSet, plain: Array, out: Path, split: str) -> LabelSet:
    folder, sources, stems = images_folder(out, split), labels.image_paths(), _distinct_stems(labels.files)
    _make_folders(folder, stems)
    files = [stem + source.suffix for stem, source in zip(stems, sources)]
    odd = np.flatnonzero(~plain).tolist()
    converted = set()
    for image, copy in zip(odd, ordered_map(plain_copy, (sources[image] for image in odd))):
        if copy:
            suffix, content = copy
            files[image] = stems[image] + suffix
            (folder / files[image]).write_bytes(content)
            converted.add(image)
    for image, source in enumerate(sources):
        if image not in converted:
            link_or_copy(source.resolve() if source.is_symlink() else source, folder / files[image])
    staged = replace(labels, files=files, paths=[folder / name for name in files])
    write_labels(staged, out, split)
    return staged


def _make_folders(root: Path, files: list[str]) -> None:
    for folder in {name.rpartition("/")[0] for name in files}:
        (root / folder).mkdir(parents=True, exist_ok=True)


def _distinct_stems(files: list[str]) -> list[str]:
    """Names without their suffix that differ in any letter case, since x.jpg and X.png would share a label file."""
    stems, taken, copies = [], set(), dict[str, int]()
    for name in files:
        # Ultralytics passes over hidden files and folders.
        *folders, last = (f"_{part}" if part.startswith(".") else part for part in name.split("/"))
        # A folder called `images` would throw off the way from an image to its labels.
        folders = [f"{folder}_" if folder.lower() == "images" else folder for folder in folders]
        stem = unique = "/".join([*folders, last.rpartition(".")[0] or last])
        while unique.casefold() in taken:
            copies[stem] = copies.get(stem, 1) + 1
            unique = f"{stem}~{copies[stem]}"
        taken.add(unique.casefold())
        stems.append(unique)
    return stems
