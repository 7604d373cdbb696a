"""Works out what a path holds: its label format, its splits, and what became of each file."""

from __future__ import annotations

import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.data.archives import unpacked
from pipeline.data.formats import DESCRIBED, formats_for
from pipeline.data.formats.base import Hints, LabelFormat
from pipeline.data.formats.foreign import foreign_format
from pipeline.data.labelset import SPLITS, UNSPLIT, Findings, LabelSet, merge_findings
from pipeline.data.layout import descriptions
from pipeline.data.layout.by_document import named_by_images, readers_by_document
from pipeline.data.layout.by_image import readers_by_image
from pipeline.data.layout.class_lists import ClassLists
from pipeline.data.layout.descriptions import Description, find_description
from pipeline.data.layout.finding import loosened, stem_of
from pipeline.data.layout.folders import is_derived, outermost_split
from pipeline.data.layout.listing import Listing
from pipeline.data.layout.pairing import pair
from pipeline.data.layout.published import described_listing
from pipeline.data.layout.readers import Readers, Source
from pipeline.data.layout.refusals import no_labels, unreadable_file
from pipeline.data.layout.strays import Strays
from pipeline.errors import InputError, examples
from pipeline.files import RUN_RECORD, is_clutter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Survey:
    source: Source
    readers: Readers
    strays: Strays
    class_lists: ClassLists

    @property
    def splits(self) -> tuple[str, ...]:
        return tuple(split for split in (*SPLITS, UNSPLIT) if split in self.readers.splits)

    def read(self, split: str) -> LabelSet:
        labels = self.readers.splits[split]()
        if not self.source.is_one_file:
            self.strays.require_none_for(labels)
        if self.source.with_images and not self.source.format.file_per_image:
            labels = named_by_images(labels)
        return labels

    def account(self, parts: Sequence[LabelSet]) -> Findings:
        """Given every split's labels, the findings that name each file that is neither used nor known clutter."""
        findings = {"other_class_lists": [str(path) for path in self.class_lists.differing]}
        return merge_findings([self.readers.findings, findings, self._passed_over(parts, lambda path: True)])

    def account_for(self, split: str, labels: LabelSet) -> Findings:
        """The same for the files in one split's own folders, without reading the others."""
        if self.source.is_one_file or not any(labels.paths):
            return {}
        if self.splits == (UNSPLIT,):
            return self.account([labels])
        folders_of = self.source.listing.folders_of
        if outermost_split(folders_of(next(filter(None, labels.paths)))) != split:
            return {}
        return self._passed_over([labels], lambda path: outermost_split(folders_of(path)) == split)

    def _passed_over(self, parts: Sequence[LabelSet], is_wanted: Callable[[Path], bool]) -> Findings:
        listing, description = self.source.listing, self.source.description
        used = {*self.readers.used, *self.class_lists.files, *(path for part in parts for path in part.paths)}
        if description:
            used |= {description.path, description.names_file}

        def unused(paths: Iterable[Path]) -> list[str]:
            return [
                str(path) for path in paths if path not in used and is_wanted(path) and not listing.is_paperwork(path)
            ]

        spare_texts = listing.labels.get(self.source.format, []) if self.source.format.file_per_image else []
        other_labels = [path for files in listing.labels.values() if files is not spare_texts for path in files]
        images = [path for path in listing.images if path not in used and is_wanted(path)]
        return {
            "unlisted_images": _unexplained(images, parts),
            "unused_labels": unused(other_labels),
            "unused_files": unused([*spare_texts, *listing.others, *listing.runs]),
        }


def _unexplained(images: list[Path], parts: Sequence[LabelSet]) -> list[str]:
    """Of the images that were left out, those that a reader hasn't named already, with its reason."""
    explained = Counter(
        loosened(stem_of(Path(place.rpartition(": ")[2])))
        for part in parts
        for kind in ("boxless_images", "unfinished_images")
        for place in part.findings.get(kind, ())
    )
    unexplained = []
    for path in images:
        stem = loosened(stem_of(path))
        explained[stem] -= 1
        if explained[stem] < 0:
            unexplained.append(str(path))
    return unexplained


def survey(path: Path, with_images: bool) -> Survey:
    """`path` is a folder, a zip, a data.yaml, Darknet's .data file, or one label file."""
    path = Path(os.path.abspath(path))  # without `..`, as the paths in a description are
    if path.is_file() and path.suffix.lower() == ".zip":
        path = unpacked(path)
    if path.is_dir():
        path = _unwrapped(path)
        description = find_description(path)
    elif path.suffix.lower() in descriptions.SUFFIXES:
        description = Description.load(path)
    else:
        return _one_file(path, with_images)

    if description and description.sources:
        is_users_folder = path.is_dir() and not (path / RUN_RECORD).exists()
        listing = described_listing(description, path if is_users_folder else None)
    else:
        listing = Listing.around(path if path.is_dir() else path.parent, with_images)
    if description and description.is_model_labelled and set(listing.labels) > {DESCRIBED}:
        corrected = {one: files for one, files in listing.labels.items() if one != DESCRIBED}
        log.info(f"Reading {examples(next(iter(corrected.values())), 1)} in place of the model's draft labels.")
        listing = replace(listing, labels=corrected)
    class_lists = ClassLists(listing, description)
    hints = Hints(class_lists.names_for, class_lists.declared, description.keypoint_values if description else None)
    chosen = _fullest_format(listing, hints, is_described=bool(description and description.sources))
    if chosen is None or (chosen.is_bare and listing.images and (with_images or not chosen.format.scored_as_written)):
        raise no_labels(path, listing)
    source = Source(listing, chosen.format, chosen.files, hints, description, with_images)
    found = _surveyed(source, chosen.pairs, class_lists)
    if not found.splits and not chosen.format.file_per_image:
        raise InputError(f"{examples(chosen.files)} lists no images.")
    if not found.splits:
        raise no_labels(path, listing)
    return found


def _unwrapped(folder: Path) -> Path:
    """A zip of a folder that we wrote holds just that folder, which a walk would pass over."""
    entries = [path for path in folder.iterdir() if not is_clutter(path.name)]
    return entries[0] if len(entries) == 1 and (entries[0] / RUN_RECORD).is_file() else folder


def _one_file(path: Path, with_images: bool) -> Survey:
    candidates = formats_for(path)
    # The first is the likeliest. It is tried unasked, which spares a large file a second reading.
    label_format = next((one for one in candidates[1:] if one.recognises(path)), None)
    if label_format is None:
        if candidates in ([], [DESCRIBED]) or (foreign_format(path) and not candidates[0].recognises(path)):
            raise unreadable_file(path)
        label_format = candidates[0]
    needs_listing = with_images or not label_format.lists_empty_images
    listing = Listing.around(path.parent, with_images) if needs_listing else Listing((path.parent,), [], {}, [], [])
    class_lists = ClassLists(listing, None)
    source = Source(listing, label_format, [path], Hints(class_lists.names_for), None, with_images, is_one_file=True)
    pairs = pair(listing, label_format, [path]) if label_format.file_per_image else {}
    return _surveyed(source, pairs, class_lists)


def _surveyed(source: Source, pairs: dict[Path, Path], class_lists: ClassLists) -> Survey:
    readers = readers_by_image(source, pairs) if source.format.file_per_image else readers_by_document(source)
    return Survey(source, readers, Strays(source, pairs), class_lists)


@dataclass(frozen=True)
class Candidate:
    format: LabelFormat
    files: list[Path]
    pairs: dict[Path, Path]  # each image's label file, in a format that has those

    @property
    def is_bare(self) -> bool:
        """Whether it has label files for single images, and no image has one."""
        return self.format.file_per_image and not self.pairs

    def coverage(self, hints: Hints) -> tuple[int, int]:
        """How many images it labels; and to break a tie at none, how many files it has."""
        if self.format.file_per_image:
            return len(self.pairs), 0 if self.pairs else len(self.files)
        try:
            return len(self.format.read(self.files, hints)), 0
        except InputError:
            return 0, sys.maxsize  # with nothing better, its error is the one to show


def _fullest_format(listing: Listing, hints: Hints, is_described: bool) -> Candidate | None:
    """Where there are several, the one that labels the most images. A description with splits has its own."""
    candidates = []
    for label_format, found in listing.labels.items():
        if label_format.file_per_image:
            candidates.append(Candidate(label_format, found, pair(listing, label_format, found)))
        elif files := [path for path in found if not is_derived(listing.folders_of(path))]:
            candidates.append(Candidate(label_format, files, {}))
    if is_described and (described := [one for one in candidates if one.format == DESCRIBED and one.pairs]):
        return described[0]
    if listing.images:
        candidates = [one for one in candidates if not one.is_bare] or candidates
    if len(candidates) > 1:
        return max(candidates, key=lambda one: one.coverage(hints))
    return candidates[0] if candidates else None
