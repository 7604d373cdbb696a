"""Every file of a dataset, sorted into images, label files and the rest."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pipeline.data.formats import FORMATS, format_of
from pipeline.data.formats.base import PRELABELS, LabelFormat
from pipeline.data.images import IMAGE_SUFFIXES, is_image
from pipeline.data.layout.folders import LABEL_WORDS, Folders, child, holds, twins
from pipeline.files import RUN_RECORD, walk_files

# What comes with datasets and adds nothing to them. The .cache and .npy files are Ultralytics' caches.
_PAPERWORK = re.compile(
    r"(readme|licen[cs]e|citation|copying)\b.*|.*\.(md|cache|npy)|notes\.json|labelmap\.txt|.*label_map\.pbtxt"
)


@dataclass(frozen=True)
class Listing:
    roots: tuple[Path, ...]  # the first is the one that messages name
    images: list[Path]
    labels: dict[LabelFormat, list[Path]]  # in the table's order
    others: list[Path]
    runs: list[Path]  # Firesight's own results, which are not entered

    @classmethod
    def of(cls, roots: Iterable[Path], more_images: Iterable[Path] = ()) -> Listing:
        """The files below `roots`, and any images that a list names elsewhere."""
        walked: dict[Path, None] = {}
        files: dict[Path, None] = {}
        runs: list[Path] = []
        for root in dict.fromkeys(roots):
            inside = any(parent in walked for parent in root.parents)
            if inside and next(walk_files(root), None) in files:
                continue  # otherwise it lies behind a link or in a run, where the outer walk didn't go
            walked[root] = None
            files |= dict.fromkeys(_files(root, runs))
        images = dict.fromkeys(more_images)
        labels = defaultdict(list)
        others = []
        for path in files:
            if path.suffix.lower() in IMAGE_SUFFIXES:
                images[path] = None
            elif found := format_of(path):
                labels[found].append(path)
            elif is_image(path):
                images[path] = None
            else:
                others.append(path)
        return cls(tuple(walked), list(images), {one: labels[one] for one in FORMATS if one in labels}, others, runs)

    @classmethod
    def around(cls, folder: Path, needs_images: bool) -> Listing:
        """A folder and its other half, as `images/test` is for `labels/test`."""
        listing = cls.of([folder, *twins(folder)])
        if listing.images or not needs_images:
            return listing
        if holds(folder.name, LABEL_WORDS):  # COCO's annotations/ stands beside train2017/
            images = cls.of([folder.parent]).images
        elif beside := child(folder.parent, "images"):
            images = cls.of([beside]).images
        else:
            return listing
        return cls((folder.parent,), images, listing.labels, listing.others, listing.runs)

    def folders_of(self, path: Path) -> Folders:
        """The folders between a file and the root that it was found in."""
        folder = path.parent
        if folder not in self._below_root:
            root = next((root for root in reversed((folder, *folder.parents)) if root in self._root_set), folder)
            self._below_root[folder] = folder.relative_to(root).parts
        return self._below_root[folder]

    @cached_property
    def _below_root(self) -> dict[Path, Folders]:
        return {}

    @cached_property
    def _root_set(self) -> frozenset[Path]:
        return frozenset(self.roots)

    def is_paperwork(self, path: Path) -> bool:
        """Known clutter, which needn't be named as unused."""
        folders = [name.lower() for name in self.folders_of(path)]
        return bool(_PAPERWORK.fullmatch(path.name.lower())) or "imagesets" in folders


def _files(root: Path, runs: list[Path]) -> Iterable[Path]:
    """Without the records and pages at the top of a folder that we wrote, or its files for labelling tools."""
    is_run = (root / RUN_RECORD).is_file()
    depth = len(root.parts)
    for path in walk_files(root, passed_over=runs):
        if PRELABELS in path.parts[depth:]:
            continue
        if not is_run or len(path.parts) > depth + 1 or is_image(path) or format_of(path):
            yield path


def by_folder(paths: Sequence[Path]) -> dict[Path, list[Path]]:
    """The paths in each folder. It goes by text, since `Path.parent` would cost more than reading a label."""
    groups = defaultdict(list)
    for path in paths:
        groups[str(path).rpartition(os.sep)[0]].append(path)
    return {own[0].parent: own for own in groups.values()}
