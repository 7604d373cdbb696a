"""Writes a clean YOLO dataset: links to the images, our own label files and our own data.yaml."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from pipeline.boxes import Array, centres_from_corners
from pipeline.data.images import end_marker
from pipeline.data.labelset import LabelSet
from pipeline.files import FORMAT_VERSION, link_or_copy, write_whole

FOLDER = "dataset"


def stage(splits: Mapping[str, tuple[LabelSet, Array]], out: Path) -> dict[str, LabelSet]:
    """Stage each split's labels, given which of its images are unterminated JPEGs. Returns the staged sets."""
    staged = {split: _stage_split(*part, out / FOLDER, split) for split, part in splits.items()}
    names = dict(enumerate(next(iter(staged.values())).names))
    folders = {split: f"{FOLDER}/images/{split}" for split in staged}
    document = {"version": FORMAT_VERSION, **folders, "names": names}
    write_whole(out / "data.yaml", yaml.safe_dump(document, sort_keys=False, allow_unicode=True))
    return staged


def _stage_split(labels: LabelSet, unterminated: Array, root: Path, split: str) -> LabelSet:
    boxes, files = labels.boxes, _distinct_names(labels.files)
    shares = centres_from_corners(boxes.xyxy / np.tile(labels.sizes[boxes.images], 2))
    lines = [
        "{} {:.10f} {:.10f} {:.10f} {:.10f}\n".format(index, *row) for index, row in zip(boxes.classes, shares.tolist())
    ]
    images, texts = root / "images" / split, root / "labels" / split
    for folder in {name.rpartition("/")[0] for name in files}:
        (images / folder).mkdir(parents=True, exist_ok=True)
        (texts / folder).mkdir(parents=True, exist_ok=True)
    for name, source, rows, needs_end in zip(
        files, labels.image_paths(), boxes.rows_by_image(len(labels)), unterminated
    ):
        if needs_end:  # Ultralytics would re-encode it in place
            content = source.read_bytes()
            (images / name).write_bytes(content + end_marker(content))
        else:
            link_or_copy(source.resolve() if source.is_symlink() else source, images / name)
        (texts / f"{name.rpartition('.')[0]}.txt").write_text("".join(lines[row] for row in rows.tolist()))
    return replace(labels, files=files, paths=[images / name for name in files])


def _distinct_names(files: list[str]) -> list[str]:
    """Names whose stems differ in any letter case, since x.jpg and X.png would share a label file."""
    names, taken = [], set()
    for name in files:
        *folders, last = name.split("/")
        stem, _, suffix = last.rpartition(".")
        # A folder called `images` would throw off the way from an image to its labels.
        stem = unique = "/".join([*(folder + "_" * (folder.lower() == "images") for folder in folders), stem])
        copy = 1
        while unique.casefold() in taken:
            copy += 1
            unique = f"{stem}~{copy}"
        taken.add(unique.casefold())
        names.append(f"{unique}.{suffix}")
    return names
