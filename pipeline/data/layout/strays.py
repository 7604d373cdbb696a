"""Label files that no image took. None may be passed over while its image counts as fire-free."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.data.formats.base import Hints, LabelFormat, NotLabels
from pipeline.data.formats.foreign import may_hold_boxes
from pipeline.data.formats.yolo_text import read_numbers
from pipeline.data.labelset import LabelSet
from pipeline.data.layout.finding import Finder, rough_name, stem_of
from pipeline.data.layout.folders import Folders, is_derived, place_of, split_in
from pipeline.data.layout.listing import by_folder
from pipeline.data.layout.pairing import pair
from pipeline.data.layout.readers import Source
from pipeline.errors import InputError


class Strays:
    def __init__(self, source: Source, pairs: dict[Path, Path]) -> None:
        """`pairs` has each image's own label file, in a format that has those."""
        self._source = source
        self._listing = source.listing
        self._pairs = pairs

    def require_none_for(self, labels: LabelSet) -> None:
        """Refuse if an image of these has no box, while a file that wasn't read seems to give it one."""
        boxless = np.flatnonzero(np.bincount(labels.boxes.images, minlength=len(labels)) == 0)
        images = [path for index in boxless if (path := labels.paths[index])]
        for image in images:
            if found := self._in_other_format(image):
                file, label_format = found
                raise InputError(
                    f"{file} gives {image} a box in {label_format.title}, but the {self._source.format.title} labels "
                    "leave it fire-free. Keep one format here; folders of different formats merge with data=[a,b]."
                )
            if stray := self._near_namesake(image):
                raise InputError(
                    f"{stray} seems to hold the boxes of {image}, which would count as fire-free without them. "
                    "Name and place it like the other label files, in their format; or move it away."
                )
        self._require_no_lost_folder(images)

    def _in_other_format(self, image: Path) -> tuple[Path, LabelFormat] | None:
        if image in self._boxed_by_documents:
            return self._boxed_by_documents[image]
        for label_format, pairs in self._other_pairs.items():
            if image in pairs and _has_boxes(label_format, pairs[image]):
                return pairs[image], label_format
        return None

    def _near_namesake(self, image: Path) -> Path | None:
        has_own = image in self._pairs or not self._source.format.file_per_image
        for file in self._spare_by_name.get(rough_name(image.name), ()):
            is_near = place_of(file.parent) == place_of(image.parent)
            is_namesake = stem_of(file) == stem_of(image)
            if ((is_near and is_namesake) if has_own else (is_near or is_namesake)) and self._seems_labels(file):
                return file
        return None

    def _require_no_lost_folder(self, images: list[Path]) -> None:
        """Images and labels that were renamed apart share nothing but their folder."""
        labelled = {path.parent for path in self._pairs}
        for folder in by_folder(images).keys() - labelled if self._pairs else ():
            for file in self._spare_by_place.get(place_of(folder), ()):
                if file.suffix.lower() in self._source.format.suffixes and self._seems_labels(file):
                    raise InputError(
                        f"No image in {folder} has a label file, while {file} has no image. Give each image and its "
                        "label file the same name."
                    )

    def _seems_labels(self, file: Path) -> bool:
        if not file.is_file() or _is_scored_text(file):
            return False
        is_damaged = file.suffix.lower() in self._source.format.suffixes and file in self._unrecognised
        return is_damaged or may_hold_boxes(file)

    def _usable(self, files: list[Path]) -> list[Path]:
        return [path for path in files if not is_derived(self._listing.folders_of(path))]

    @cached_property
    def _other_formats(self) -> dict[LabelFormat, list[Path]]:
        return {one: self._usable(files) for one, files in self._listing.labels.items() if one != self._source.format}

    @cached_property
    def _other_pairs(self) -> dict[LabelFormat, dict[Path, Path]]:
        return {
            one: pair(self._listing, one, files) for one, files in self._other_formats.items() if one.file_per_image
        }

    @cached_property
    def _boxed_by_documents(self) -> dict[Path, tuple[Path, LabelFormat]]:
        documents = [
            (path, one) for one, files in self._other_formats.items() if not one.file_per_image for path in files
        ]
        finder = Finder(self._listing.images if documents else [])
        boxed: dict[Path, tuple[Path, LabelFormat]] = {}
        for path, label_format in documents:
            try:
                labels = label_format.read([path], Hints())
                names = [labels.files[image] for image in np.unique(labels.boxes.images)]
                matches = [finder.find(name, path, split_in(path.stem)) for name in names]
            except NotLabels:
                continue
            except InputError as error:
                if self._source.format.file_per_image and len(self._pairs) < len(self._listing.images):
                    raise InputError(f"{error} It may label images that have no label file; or move it away.") from None
                continue
            boxed |= {match.path: (path, label_format) for match in matches if match}
        return boxed

    @cached_property
    def _unrecognised(self) -> set[Path]:
        return set(self._listing.others)

    @cached_property
    def _spare(self) -> list[Path]:
        taken = {path for pairs in (self._pairs, *self._other_pairs.values()) for path in pairs.values()}
        files = [path for one, own in self._listing.labels.items() if one.file_per_image for path in own]
        others = [path for path in self._listing.others if not self._listing.is_paperwork(path)]
        return self._usable([path for path in (*files, *others) if path not in taken])

    @cached_property
    def _spare_by_name(self) -> dict[Folders, list[Path]]:
        groups = defaultdict(list)
        for path in self._spare:
            groups[rough_name(path.name)].append(path)
        return groups

    @cached_property
    def _spare_by_place(self) -> dict[Folders, list[Path]]:
        groups = defaultdict(list)
        for path in self._spare:
            groups[place_of(path.parent)].append(path)
        return groups


def _has_boxes(label_format: LabelFormat, file: Path) -> bool:
    try:
        return len(label_format.read([file], Hints()).boxes) > 0
    except NotLabels:
        return False
    except InputError:
        return may_hold_boxes(file) and not _is_scored_text(file)


def _is_scored_text(path: Path) -> bool:
    """Predictions that were saved among the labels."""
    try:
        first = next(read_numbers(path), None) if path.suffix.lower() == ".txt" else None
    except InputError:
        return False
    return first is not None and len(first[2]) == 5 and 0 < first[2][4] < 1
